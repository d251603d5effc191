"""`llearn backend new`, `siblings`, `missing`, `changes`, `generate` and `serve`."""

import contextlib
import os
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from llearn.cli import output as out
from llearn.cli.options import IndexFile, JobCount, Json, Llvm, Model, Output, jobs_with_progress
from llearn.core import UserError, find_toolchain

if TYPE_CHECKING:
    from llearn.backend import Backend

TargetFolder = Annotated[
    Path, Parameter(name="TARGET_DIR", help="A backend's folder, or its name in the index.")
]
Everything = Annotated[bool, Parameter(name="--all", help="Show them all.")]
_GROUPS_SHOWN, _HOOKS_SHOWN = 4, 20


def new(
    name: str,
    /,
    *,
    parent: Annotated[str, Parameter(name="--from")],
    output: Output,
    index: Annotated[Path | None, Parameter(env_var="LLEARN_INDEX")] = None,
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Fork one of LLVM's targets under a new name, and build it for the installed llc.

    Parameters
    ----------
    name
        The new target's, such as Toy.
    parent
        A target in the index, or a target's folder.
    output
        A new folder.
    index
        What `llearn backend index` wrote.
    """
    from llearn.backend import Index, new_target
    from llearn.backend.source.targets import named, target_at

    if index and "/" not in parent:
        source = named(parent, Index.load(index).targets)[-1]
    elif Path(parent).is_dir():
        source = target_at(parent)
    else:
        raise UserError(f"{parent} is not a folder.", "Name a target's folder, or add --index.")
    with jobs_with_progress(jobs) as work:
        made = new_target(name, source, output, find_toolchain(llvm), work)
    if as_json:
        out.say_json(made)
    else:
        out.note(f"{name} is built in {output}, and its smoke test passes. Run it with:")
        out.say(shlex.join([*made.llc, str(made.test), "-o", "-"]))
    return 0


def siblings(
    hook: str, /, *, index: IndexFile, everything: Everything = False, as_json: Json = False
) -> int:
    """Show how the targets implement a hook, with alike implementations grouped.

    Parameters
    ----------
    hook
        Such as copyPhysReg, TargetLowering::LowerCall or TARGET_FUNCTION_ARG.
    """
    from llearn.backend import Index, find_siblings

    found = find_siblings(hook, Index.load(index))
    if as_json:
        out.say_json(found)
        return 0
    out.say(found.hook + f", in {found.header}" * bool(found.header))
    out.say(textwrap.indent("\n".join([found.doc, *found.signatures]).strip(), "  "))
    for number, group in enumerate(found.groups):
        targets, place = (
            ", ".join(each.target for each in group),
            f"{group[0].path}:{group[0].line}",
        )
        if everything or number < _GROUPS_SHOWN:
            out.say(f"\n// {targets}\n// {place}\n{group[0].code}")
        else:
            out.say(
                "\nOthers, which --all shows:\n" * (number == _GROUPS_SHOWN)
                + f"  {targets}: {place}"
            )
    if not found.groups:
        out.say("No target has a function of its own for it.")
    return 0


def missing(
    folder: TargetFolder,
    /,
    *,
    index: IndexFile,
    everything: Everything = False,
    as_json: Json = False,
) -> int:
    """List the hooks that a target lacks, the most needed first."""
    from llearn.backend import missing_hooks

    backend = _open(folder, index)
    found = missing_hooks(backend)
    if as_json:
        out.say_json({"target": backend.target.name, "missing": found})
        return 0
    rows = [
        (
            m.need,
            f"{m.owner}::{m.name}".removeprefix("targetm::"),
            f"{len(m.overridden_by)} of {len(backend.siblings)}",
            ", ".join(m.overridden_by[:3]),
        )
        for m in found[: None if everything else _HOOKS_SHOWN]
    ]
    out.say_table([("need", "hook", "targets", "such as"), *rows], "<<><")
    if len(found) > len(rows):
        out.say(f"--all shows {len(found) - len(rows):,} more.")
    return 0


def changes(folder: TargetFolder, /, *, index: IndexFile, as_json: Json = False) -> int:
    """List a target's overrides whose signature no longer matches the indexed LLVM."""
    from llearn.backend import changed_hooks

    backend = _open(folder, index)
    found = changed_hooks(backend)
    if as_json:
        out.say_json({"target": backend.target.name, "changes": found})
        return 0
    for change in found:
        out.say(
            f"{backend.target.folder / change.path}:{change.line}: {change.owner}::{change.name}"
        )
        out.say(f"  - {change.old}\n  + {change.new or '(the hook is gone)'}")
    out.say(f"{out.counted(len(found), 'override')} to change.")
    return 0


def generate(
    hook: str,
    folder: TargetFolder | None = None,
    /,
    *,
    index: IndexFile,
    target: Path | None = None,
    no_check: bool = False,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Write a hook for a target, from its siblings, and check it with clang.

    Parameters
    ----------
    hook
        A hook's name, Class::name, or a description in words.
    target
        The same as TARGET_DIR. By default, the current folder.
    no_check
        Do not run TableGen or clang.
    """
    from llearn.backend import checker_for, generate_hook

    backend = _open(folder or target or Path(), index)
    unchecked = no_check or backend.target.compiler == "GCC"
    with (
        contextlib.nullcontext()
        if unchecked
        else checker_for(backend, find_toolchain(llvm)) as checker
    ):
        found = generate_hook(hook, backend, checker)
    status = 1 if found.compiles is False else 0
    if as_json:
        out.say_json(found)
        return status
    verdict = {True: "compiles", False: "does not compile", None: "was not compiled"}[
        found.compiles
    ]
    out.note(
        f"{found.hook}, from {found.origin}. It {verdict}.", *(f"  {e}" for e in found.errors[:5])
    )
    out.note(
        *(f"  {new} is a guess for {found.sibling}'s {old}." for old, new in found.guesses.items())
    )
    includes = "".join(f'#include "{header}"\n' for header in found.includes)
    if backend.target.compiler == "GCC":
        out.say(f"{found.code}\n\n{found.declaration}")
    else:
        declaration = textwrap.indent(found.declaration, "//   ")
        out.say(f"// In class {found.owner}:\n{declaration}\n{includes}\n{found.code}")
    return status


def serve(
    *,
    index: IndexFile,
    model: Model = None,
    llvm: Llvm = None,
    stdio: Annotated[bool, Parameter(show=False)] = True,
) -> int:
    """Be a language server on standard input and output, beside clangd."""
    from llearn.backend import Index
    from llearn.backend.editor.server import Server

    try:
        toolchain = find_toolchain(llvm)
    except UserError as error:
        toolchain = None
        out.note(f"Hooks will go unchecked. {error}")
    server = Server(Index.load(index), toolchain, model)
    server.lsp.start_io(stdout=os.fdopen(os.dup(1), "wb"))  # It closes what it is given.
    return 0


def _open(folder: Path, index: Path) -> Backend:
    from llearn.backend import Backend, Index

    backend = Backend.open(folder, Index.load(index))
    out.note_failures(backend.reading.failures)
    return backend
