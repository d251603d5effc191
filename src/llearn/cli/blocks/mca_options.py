"""Accept llvm-mca's options for naming a CPU, so that scripts written for it carry over."""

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
        name, value = option.groups()
        if value is None:
            value = next(rest, "")
        is_other_triple = name == "mtriple" and not _X86_64.fullmatch(value)
        if name == "mcpu":
            respelled.append(f"--cpu={value}")
        elif is_other_triple or _OTHER_ARCHITECTURE.match(value):
            raise UserError(f"llearn predicts x86-64 alone, not {value}.", "Use llvm-mca for it.")
        elif name == "march" and value not in ("x86-64", "x86_64"):
            respelled.append(f"--cpu={value}")
    return respelled
