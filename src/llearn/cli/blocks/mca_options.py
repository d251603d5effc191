"""Accept llvm-mca's options, so that scripts written for it carry over.

Each becomes llearn's own option, or is dropped with a note that says why it does not apply. One is
refused only if the answer without it would be to another question.
"""

import re
from collections.abc import Iterator, Sequence

from llearn.cli import output as out
from llearn.core.errors import UserError

_OPTION = re.compile(r"--?([a-z][a-z0-9-]*)(?:=(.*))?", re.S)
_X86_64 = re.compile(r"(x86[_-]64h?|amd64)(-.*)?")
_OTHER_ARCHITECTURE = re.compile(
    r"aarch64|arm|thumb|riscv|ppc|powerpc|mips|s390|systemz|wasm|loongarch|sparc|i\d86|x86$"
)
_EXPLAINED_VIEWS = ("all-views", "bottleneck-analysis", "instruction-info", "resource-pressure")
_NO_SIMULATION = "llearn computes bounds, and simulates no pipeline cycle by cycle"
_NO_QUEUES = "llearn takes the queues and the register file never to fill"
_WHY_NOT = {
    "iterations": "llearn gives the cycles of one iteration in the steady state",
    "timeline": f"{_NO_SIMULATION}; --explain marks the critical chain",
    **dict.fromkeys(["timeline-max-cycles", "timeline-max-iterations"], "there is no timeline"),
    **dict.fromkeys(
        ["all-stats", "dispatch-stats", "register-file-stats", "retire-stats", "scheduler-stats"],
        _NO_SIMULATION,
    ),
    **dict.fromkeys(["lqueue", "squeue", "register-file-size", "micro-op-queue-size"], _NO_QUEUES),
    **dict.fromkeys(["x86-asm-syntax", "input-asm-variant"], "llearn recognises the syntax itself"),
    **dict.fromkeys(["output-asm-variant", "print-imm-hex"], "llearn prints AT&T text, in decimal"),
    **dict.fromkeys(["disable-cb", "disable-im"], "llearn has no such hooks"),
    "mattr": "the CPU decides which instructions exist, and one that it lacks gets an error",
    "noalias": "llearn follows addresses, so a load waits only for a store to its own",
    "show-barriers": "explanations have no such column",
    "show-encoding": "--json and tables give each block's bytes, as hex",
    "skip-unsupported-instructions": "a block with such an instruction gets an error of its own",
    "summary-view": "the cycles are always shown",
}
_WIDTHS = ("dispatch", "decoder-throughput")
_TAKE_A_VALUE = {
    *("mcpu", "march", "mtriple", "mattr", "o", "iterations", *_WIDTHS),
    *("lqueue", "squeue", "register-file-size", "micro-op-queue-size"),
    *("timeline-max-cycles", "timeline-max-iterations", "skip-unsupported-instructions"),
    *("x86-asm-syntax", "input-asm-variant", "output-asm-variant"),
}
_KNOWN = {*_WHY_NOT, *_TAKE_A_VALUE, *_EXPLAINED_VIEWS, "instruction-tables", "json"}
_OFF = ("0", "false")


def respell(words: Sequence[str]) -> list[str]:
    """Turn llvm-mca's options into llearn's, and print a note on each that does not apply."""
    if list(words[:2]) not in (["blocks", "predict"], ["blocks", "eval"]):
        return list(words)
    known = _KNOWN if words[1] == "predict" else {"mcpu", "march", "mtriple"}
    respelled: list[str] = []
    flags: dict[str, None] = {}
    rest = iter(words)
    for word in rest:
        option = _OPTION.fullmatch(word)
        if word == "--":
            respelled += [word, *rest]
        elif word == "--explain":
            flags[word] = None
        elif option and option[1] in known:
            name, value = option.groups()
            if value is None and name in _TAKE_A_VALUE:
                value = next(rest, "")
            flags |= dict.fromkeys(_equivalent(name, value or ""))
        else:
            respelled.append(word)
    return [*respelled[:2], *flags, *respelled[2:]]


def _equivalent(name: str, value: str) -> Iterator[str]:
    """llearn's options for one of llvm-mca's."""
    is_off = value.lower() in _OFF
    if name in ("mcpu", "march", "mtriple"):
        yield from _cpu(name, value)
    elif name == "o":
        if not value:
            raise UserError("-o has no value.", "Name a file after it, or - for standard output.")
        if value != "-":
            yield f"--output={value}"
    elif name == "json":
        if not is_off:
            yield "--json"
    elif name in (*_EXPLAINED_VIEWS, "instruction-tables"):
        if not is_off and value != "none":
            yield "--explain"
    elif name in _WIDTHS:
        if not is_off:
            cause = f"-{name}={value} sets another width for the core, which llearn cannot model."
            raise UserError(cause, "Drop it to get the CPU's own width, or use llvm-mca for it.")
    elif name == "noalias" and is_off:
        cause = "-noalias=false makes every load wait for every store, which llearn never assumes."
        raise UserError(cause, "Drop it. With --memory bhive, all pointers hold one address.")
    else:
        out.note(f"-{name} does not apply: {_WHY_NOT[name]}.")


def _cpu(name: str, value: str) -> Iterator[str]:
    """`-march` names an architecture or, as for clang, a CPU."""
    is_other_triple = name == "mtriple" and not _X86_64.fullmatch(value)
    if name == "mcpu":
        yield f"--cpu={value}"
    elif is_other_triple or _OTHER_ARCHITECTURE.match(value):
        raise UserError(f"llearn predicts x86-64 alone, not {value}.", "Use llvm-mca for it.")
    elif name == "march" and value not in ("x86-64", "x86_64"):
        yield f"--cpu={value}"
