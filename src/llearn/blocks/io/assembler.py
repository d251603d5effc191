"""Assemble many blocks in one run of llvm-mc, so that a bad one costs only its own row."""

import bisect
import itertools
import re
from dataclasses import dataclass

from llearn.blocks.extract.cut import listing
from llearn.blocks.extract.functions import read_binary
from llearn.blocks.io.assembly import is_intel
from llearn.core import Toolchain
from llearn.core.process.confine import Access, landlock_version
from llearn.core.process.run import run, scratch_folder

_ERROR = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)", re.M)
_NAME = re.compile(r'"[^"]*"|(?<![\w%.@])[A-Za-z_.][\w.$]*')
_BRANCH_TO_ANYTHING = re.compile(r"^((?:call|j)\w*) ([\w:~]+[(<].*[)>][\w ]*)$")
# GCC's Intel syntax leaves the d off.
_WIDE_MOVSX = re.compile(r"^movsx(?= r\w+, (e\w\w$|r\d+d$|DWORD))")
_MAX_REPEATS = 100_000


@dataclass(frozen=True)
class Assembled:
    """One block's bytes and AT&T text, or why it has none."""

    hex: str = ""
    instructions: str = ""
    error: str | None = None


def assemble(blocks: list[list[str]], toolchain: Toolchain) -> list[Assembled]:
    """Assemble blocks, each a list of statements in AT&T or Intel syntax."""
    results = {index: Assembled(error=why) for index, b in enumerate(blocks) if (why := _unfit(b))}
    waiting = [[index for index in range(len(blocks)) if index not in results]]
    while waiting:
        batch = waiting.pop()
        done, complaint = _run({index: blocks[index] for index in batch}, toolchain)
        results |= done
        if len(rest := [index for index in batch if index not in done]) < len(batch):
            waiting += [rest] * bool(rest)
        elif len(batch) == 1:
            results[batch[0]] = Assembled(error=complaint)
        elif batch:  # The error names no line, so look for its block by halves.
            waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [results[index] for index in range(len(blocks))]


def _unfit(lines: list[str]) -> str | None:
    if lines and lines[-1].endswith(("...", "\N{HORIZONTAL ELLIPSIS}")):
        return "the text is cut off with ..."
    repeats = 1
    for count in re.findall(r"^\.rept (\d+)", "\n".join(lines), re.M):
        repeats *= max(1, int(count))
    return f"more than {_MAX_REPEATS:,} repeats" if repeats > _MAX_REPEATS else None


def _run(blocks: dict[int, list[str]], toolchain: Toolchain) -> tuple[dict[int, Assembled], str]:
    """Give every block's result if all are good, and otherwise the errors of the bad ones."""
    texts = [_as_function(index, lines) for index, lines in blocks.items()]
    with scratch_folder() as scratch:
        options = ["-triple=x86_64-linux-gnu", "-filetype=obj", "-o", str(scratch / "o")]
        source = "".join(f"{line}\n" for text in texts for line in text)
        # Assembly can name files, as with `.incbin`. Its text may be from anyone's table.
        access = Access(execute=toolchain.folders, write=(scratch,)) if landlock_version() else None
        finished = run([toolchain.tool("llvm-mc"), *options], stdin=source.encode(), access=access)
        binary = read_binary((scratch / "o").read_bytes()) if finished.ok else None
    if binary:
        found = {function.name: function for function in binary.functions}
        binary.names.clear()
        results = dict.fromkeys(blocks, Assembled())
        for index in blocks:
            if function := found.get(f"llearn.{index}"):
                code = function.code[1:]
                text = "\n".join(listing(code, function.address + 1, binary))
                results[index] = Assembled(code.hex(), text.replace("llearn.L", ".L"))
        return results, ""
    ends, indices, lines = (
        list(itertools.accumulate(map(len, texts))),
        list(blocks),
        source.split("\n"),
    )
    errors: dict[int, Assembled] = {}
    for number, message in _ERROR.findall(finished.stderr):
        index = indices[min(bisect.bisect_left(ends, int(number)), len(ends) - 1)]
        line = re.sub(r"llearn(?=\.L)|\.Lblock\d+\.", "", lines[int(number) - 1])
        errors.setdefault(index, Assembled(error=f"{message}: {line}"))
    return errors, finished.stderr.strip().partition("\n")[0]


def _as_function(index: int, lines: list[str]) -> list[str]:
    """Wrap a block so that its labels are its own, and whatever else it names is external."""
    own = {
        line[:-1]: f".Lblock{index}.{n}" for n, line in enumerate(lines) if _is_named_label(line)
    }

    def rename(name: re.Match[str]) -> str:
        return own.get(name[0]) or re.sub(r"^\.L", "llearn.L", name[0])

    def statement(line: str) -> str:
        if _is_named_label(line):
            return f"{own[line[:-1]]}:"
        # Compiler Explorer shows C++ names demangled, and GCC has its own word for an address.
        line = _BRANCH_TO_ANYTHING.sub(r'\1 "\2"', line).replace("OFFSET FLAT:", "offset ")
        line = _WIDE_MOVSX.sub("movsxd", line)
        mnemonic, space, operands = line.partition(" ")
        return mnemonic + space + _NAME.sub(rename, operands)

    syntax = ".intel_syntax noprefix" if is_intel("\n".join(lines)) else ".att_syntax"
    # The byte of padding gives even an empty block an address of its own.
    opening = [f".type llearn.{index}, @function", f"llearn.{index}: int3", syntax]
    return [*opening, *map(statement, lines), ".att_syntax"]


def _is_named_label(line: str) -> bool:
    return line.endswith(":") and not line[:-1].isdigit()
