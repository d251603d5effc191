"""Assemble many blocks in one run of llvm-mc. A bad block gets an error, and spoils no other."""

import bisect
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from llearn.blocks.extract.cut import listing
from llearn.blocks.extract.functions import Binary, read_binary
from llearn.blocks.io.syntax.intel import REGISTER, SIZE, is_intel
from llearn.blocks.io.syntax.statements import BRANCH
from llearn.core import Toolchain
from llearn.core.process.confine import Access, landlock_version
from llearn.core.process.run import run, scratch_folder

NAME = re.compile(r'"[^"]*"|(?<![\w%.@])[A-Za-z_.][\w.$]*')
# An error inside a macro or a repetition is followed by a note with the line that expanded it.
_ERROR = re.compile(r"^(?=<\w+>:\d+:\d+: error: (.*))(?s:.*?)^<stdin>:(\d+):", re.M)
# What llvm-mc can parse as a branch's operand: an indirect target, or a symbol with an offset.
_PLAIN_TARGET = re.compile(
    rf'[*%"[(\\].*|{SIZE} .*|{REGISTER}|[A-Za-z_.][\w.$]*(@plt)?( ?[+-] ?\w+)?|\d\w*',
    re.I | re.ASCII,
)
_MAX_PADDING_BYTES = 1 << 20
_MAX_REPEATS = 100_000


@dataclass(frozen=True)
class Assembled:
    """One block's bytes and AT&T text, or why it has none."""

    hex: str = ""
    instructions: str = ""
    error: str | None = None


def assemble(blocks: list[list[str]], toolchain: Toolchain) -> list[Assembled]:
    """Assemble blocks, each a list of statements in AT&T or Intel syntax."""
    results = {}
    for index, lines in enumerate(blocks):
        if reason := reason_to_refuse(lines):
            results[index] = Assembled(error=reason)
    batches = [[index for index in range(len(blocks)) if index not in results]]
    while batches:
        batch = batches.pop()
        settled, message = _run({index: blocks[index] for index in batch}, toolchain)
        results |= settled
        remaining = [index for index in batch if index not in settled]
        if not remaining:
            continue
        if settled:
            batches.append(remaining)
        elif len(batch) == 1:
            results[batch[0]] = Assembled(error=message)
        else:  # The error names no line, so bisect to find its block.
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [results[index] for index in range(len(blocks))]


def reason_to_refuse(lines: list[str]) -> str | None:
    """Why some statements should not be given to llvm-mc, if there is a reason."""
    if lines and lines[-1].endswith(("...", "\N{HORIZONTAL ELLIPSIS}")):
        return "the text is cut off with ..."
    repeats = 1
    for name, count in re.findall(r"^\.(rept|nops) (\d+)", "\n".join(lines), re.M):
        if name == "rept":
            repeats *= max(1, int(count))
        elif int(count) > _MAX_PADDING_BYTES:
            return "more than 1 MB of padding"
    return f"more than {_MAX_REPEATS:,} repeats" if repeats > _MAX_REPEATS else None


def _run(blocks: dict[int, list[str]], toolchain: Toolchain) -> tuple[dict[int, Assembled], str]:
    """Run llvm-mc once. Give results by block, and the first line of any error message.

    If the run fails, only the blocks that its errors point at have a result.
    """
    functions = {index: _as_function(index, lines) for index, lines in blocks.items()}
    source = "".join(f"{line}\n" for lines in functions.values() for line in lines)
    content, stderr = run_llvm_mc(source, toolchain)
    if content:
        return _results(blocks, read_binary(content)), ""
    return _errors(functions, source, stderr), stderr.strip().partition("\n")[0]


def run_llvm_mc(source: str, toolchain: Toolchain) -> tuple[bytes, str]:
    """Give the object, which is empty if llvm-mc failed, and what llvm-mc printed."""
    with scratch_folder() as scratch:
        options = ["-triple=x86_64-linux-gnu", "-filetype=obj", "-o", str(scratch / "o")]
        # Assembly can read files, as with `.incbin`, and it may come from anyone's table.
        access = Access(execute=toolchain.folders, write=(scratch,)) if landlock_version() else None
        finished = run([toolchain.tool("llvm-mc"), *options], stdin=source.encode(), access=access)
        return (scratch / "o").read_bytes() if finished.ok else b"", finished.stderr


def errors_by_line(stderr: str) -> list[tuple[int, str]]:
    """Each error that llvm-mc printed, with the number of its line."""
    return [(int(line), message) for message, line in _ERROR.findall(stderr)]


def external(statement: str) -> str:
    """Respell the names in a statement so that llvm-mc leaves undefined ones to a linker."""
    branch = BRANCH.fullmatch(statement)
    if branch and not _PLAIN_TARGET.fullmatch(branch["target"]):
        # Such as a demangled C++ name from Compiler Explorer.
        statement = f'{statement[: branch.start("target")]}"{branch["target"]}"'
    if ".L" not in statement:
        return statement
    return NAME.sub(lambda name: re.sub(r"^\.L(?!block)", "llearn.L", name[0]), statement)


def _results(indices: Iterable[int], binary: Binary) -> dict[int, Assembled]:
    """Take each block out of the function that `_as_function` wrapped it in."""
    functions = {function.name: function for function in binary.functions}
    binary.names.clear()  # The wrappers' names must not appear as targets of jumps.
    results = {}
    for index in indices:
        results[index] = Assembled()
        if function := functions.get(f"llearn.{index}"):
            code = function.code[1:]
            text = "\n".join(listing(code, function.address + 1, binary))
            results[index] = Assembled(code.hex(), text.replace("llearn.L", ".L"))
    return results


def _errors(functions: dict[int, list[str]], source: str, stderr: str) -> dict[int, Assembled]:
    """Find the block of each line that llvm-mc complains of, and keep its first error."""
    indices, lines = list(functions), source.split("\n")
    last_lines = list(itertools.accumulate(map(len, functions.values())))
    errors: dict[int, Assembled] = {}
    for number, message in errors_by_line(stderr):
        position = min(bisect.bisect_left(last_lines, number), len(indices) - 1)
        line = re.sub(r"llearn(?=\.L)|\.Lblock\d+\.", "", lines[number - 1])
        errors.setdefault(indices[position], Assembled(error=f"{message}: {line}"))
    return errors


def _as_function(index: int, lines: list[str]) -> list[str]:
    """Wrap a block in a function, with labels that no other block has. Other names are external."""
    local_labels = {
        line[:-1]: f".Lblock{index}.{n}" for n, line in enumerate(lines) if _is_named_label(line)
    }

    def rename(name: re.Match[str]) -> str:
        return local_labels.get(name[0], name[0])

    def statement(line: str) -> str:
        if _is_named_label(line):
            return f"{local_labels[line[:-1]]}:"
        mnemonic, space, operands = line.partition(" ")
        return external(mnemonic + space + NAME.sub(rename, operands))

    syntax = ".intel_syntax noprefix" if is_intel(lines) else ".att_syntax"
    # The byte of padding gives even an empty block an address of its own.
    opening = [f".type llearn.{index}, @function", f"llearn.{index}: int3", syntax]
    return [*opening, *map(statement, lines), ".att_syntax"]


def _is_named_label(line: str) -> bool:
    return line.endswith(":") and not line[:-1].isdigit()
