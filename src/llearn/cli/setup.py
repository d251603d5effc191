"""`llearn setup` and `llearn doctor`."""

import sys

from llearn.cli import output as out
from llearn.cli.options import Json, Llvm


def setup(*, as_json: Json = False) -> int:
    """Install LLVM 22 from conda-forge for this user, without root. It takes about 2 GB."""
    from llearn.workflows.installation import set_up

    out.note("Setting up. What is already there is kept.")
    toolchain = set_up(show_progress=sys.stderr.isatty())
    if as_json:
        out.say_json({"llvm": toolchain.version, "prefix": toolchain.prefix})
    else:
        out.say(f"LLVM {toolchain.version} is ready in {toolchain.prefix}.")
    return 0


def doctor(*, llvm: Llvm = None, as_json: Json = False) -> int:
    """Say what was found, what is missing, and how to get it."""
    from llearn.workflows.installation import diagnose

    checks = diagnose(llvm)
    if as_json:
        out.say_json({"checks": checks})
    else:
        rows = []
        for check in checks:
            rows.append(("ok" if check.ok else "missing", check.name, check.found))
            rows += [("", "", check.remedy)] * bool(check.remedy)
        out.say_table(rows, "<<<")
    return 0 if all(check.ok for check in checks if check.needed) else 1
