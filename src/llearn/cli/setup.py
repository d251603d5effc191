"""`llearn setup` and `llearn doctor`."""

import sys

from llearn.cli import output as out
from llearn.cli.options import Json, Llvm
lazy from llearn.workflows.installation import Check, diagnose, set_up


def setup(*languages: str, as_json: Json = False) -> int:
    """Install LLVM 22, or a language's compiler, from conda-forge and without root.

    Parameters
    ----------
    languages
        Any of d, fortran, haskell, nim, rust and zig. With none, LLVM, which takes 2 GB.
    """
    out.note("Setting up. What is already there is kept.")
    checks = set_up(languages, show_progress=sys.stderr.isatty())
    _say(checks, as_json)
    return 0 if all(check.ok for check in checks) else 1


def doctor(*, llvm: Llvm = None, as_json: Json = False) -> int:
    """Say what was found, what is missing, and how to get it."""
    checks = diagnose(llvm)
    _say(checks, as_json)
    return 0 if all(check.ok for check in checks if check.needed) else 1


def _say(checks: list[Check], as_json: bool) -> None:
    if as_json:
        out.say_json({"checks": checks})
        return
    rows = []
    for check in checks:
        rows.append(("ok" if check.ok else "missing", check.name, check.found))
        if check.remedy:
            rows.append(("", "", check.remedy))
    out.say_table(rows, "<<<")
