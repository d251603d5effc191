"""Take llvm-mca's ways to name a CPU, so that scripts carry over."""

import re
from collections.abc import Sequence

from llearn.core.errors import UserError

_OPTION = re.compile(r"--?(mcpu|march|mtriple)(?:=(.*))?")
_X86_64 = re.compile(r"(x86[_-]64h?|amd64)(-.*)?")
_OTHER_ARCHITECTURE = re.compile(
    r"aarch64|arm|thumb|riscv|ppc|powerpc|mips|s390|systemz|wasm|loongarch|sparc|i\d86|x86$"
)


def respell(words: Sequence[str]) -> list[str]:
    """Turn `-mcpu=X` into `--cpu=X`. `-march` names an architecture or, as for clang, a CPU."""
    if list(words[:2]) not in (["blocks", "predict"], ["blocks", "eval"]):
        return list(words)
    respelled, rest = [], iter(words)
    for word in rest:
        if not (option := _OPTION.fullmatch(word)):
            respelled.append(word)
            continue
        value = next(rest, "") if option[2] is None else option[2]
        if option[1] == "mcpu":
            respelled.append(f"--cpu={value}")
        elif _OTHER_ARCHITECTURE.match(value) or (
            option[1] == "mtriple" and not _X86_64.fullmatch(value)
        ):
            raise UserError(f"llearn predicts x86-64 alone, not {value}.", "Use llvm-mca for it.")
        elif option[1] == "march" and value not in ("x86-64", "x86_64"):
            respelled.append(f"--cpu={value}")
    return respelled
