"""`llearn backend new`, `siblings`, `missing`, `changes`, `generate` and `serve`."""

import shlex
import textwrap
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llearn.cli import output as out
from llearn.cli.options import IndexFile, JobCount, Json, Llvm, Model, Output, jobs_with_progress
from llearn.core import UserError, find_toolchain
lazy from llearn.backend.editor.server import BackendServer
lazy from llearn.backend.fork.scaffold import find_parent, new_target
lazy from llearn.backend.generation.generate import GeneratedHook, checker_for, generate_hook
lazy from llearn.backend.hooks.backend import Backend
lazy from llearn.backend.hooks.changes import changed_hooks
lazy from llearn.backend.hooks.missing import missing_hooks
lazy from llearn.backend.hooks.siblings import find_siblings
lazy from llearn.backend.index.file import Index

TargetFolder = Annotated[
    Path, Parameter(name="TARGET_DIR", help="A backend's folder, or its name in the index.")
]
Everything = Annotated[bool, Parameter(name="--all", help="Show them all.")]
_GROUPS_SHOWN, _HOOKS_SHOWN, _ERRORS_SHOWN = 4, 20, 5
_VERDICTS = {True: "compiles", False: "does not compile", None: "was not compiled"}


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
        The new target's name, such as Toy.
    parent
        The target to fork: its name in the index, or its folder.
    output
        A new folder.
    index
        What `llearn backend index` wrote.
    """
    source = find_parent(parent, index)
    with jobs_with_progress(jobs) as work:
        fork = new_target(name, source, output, find_toolchain(llvm), work)
    if as_json:
        out.say_json(fork)
    else:
        out.note(f"{name} is built in {output}, and its smoke test passes. Run it with:")
        out.say(shlex.join([*fork.llc, str(fork.test), "-o", "-"]))
    return 0


def siblings(
    hook: str, /, *, index: IndexFile, everything: Everything = False, as_json: Json = False
) -> int:
    """Show how the targets implement a hook, with similar implementations grouped.

    Parameters
    ----------
    hook
        Such as copyPhysReg, TargetLowering::LowerCall or TARGET_FUNCTION_ARG.
    """
    result = find_siblings(hook, Index.load(index))
    if as_json:
        out.say_json(result)
        return 0
    out.say(f"{result.hook}, in {result.header}" if result.header else result.hook)
    out.say(textwrap.indent("\n".join([result.doc, *result.signatures]).strip(), "  "))
    for number, group in enumerate(result.groups):
        targets = ", ".join(implementation.target for implementation in group)
        typical = group[0]
        if everything or number < _GROUPS_SHOWN:
            out.say(f"\n// {targets}\n// {typical.path}:{typical.line}\n{typical.code}")
            continue
        if number == _GROUPS_SHOWN:
            out.say("\nOthers, which --all shows:")
        out.say(f"  {targets}: {typical.path}:{typical.line}")
    if not result.groups:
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
    backend = _open(folder, index)
    hooks = missing_hooks(backend)
    if as_json:
        out.say_json({"target": backend.target.name, "missing": hooks})
        return 0
    shown = hooks if everything else hooks[:_HOOKS_SHOWN]
    table = [("need", "hook", "targets", "such as")]
    for hook in shown:
        count = f"{len(hook.overridden_by)} of {len(backend.siblings)}"
        table.append((hook.need, hook.title, count, ", ".join(hook.overridden_by[:3])))
    out.say_table(table, "<<><")
    if len(hooks) > len(shown):
        out.say(f"--all shows {len(hooks) - len(shown):,} more.")
    return 0


def changes(folder: TargetFolder, /, *, index: IndexFile, as_json: Json = False) -> int:
    """List a target's overrides whose signature no longer matches the indexed LLVM."""
    backend = _open(folder, index)
    changed = changed_hooks(backend)
    if as_json:
        out.say_json({"target": backend.target.name, "changes": changed})
        return 0
    for change in changed:
        path = backend.target.folder / change.path
        out.say(f"{path}:{change.line}: {change.owner}::{change.name}")
        out.say(f"  - {change.old}\n  + {change.new or '(the hook is gone)'}")
    out.say(f"{out.counted(len(changed), 'override')} to change.")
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
    backend = _open(folder or target or Path(), index)
    if no_check or backend.target.compiler == "GCC":  # Neither needs LLVM to be installed.
        generated = generate_hook(hook, backend)
    else:
        with checker_for(backend, find_toolchain(llvm)) as checker:
            generated = generate_hook(hook, backend, checker)
    if as_json:
        out.say_json(generated)
    else:
        _say_generated(generated, backend)
    return 1 if generated.compiles is False else 0


def _say_generated(generated: GeneratedHook, backend: Backend) -> None:
    out.note(f"{generated.hook}, from {generated.origin}. It {_VERDICTS[generated.compiles]}.")
    for error in generated.errors[:_ERRORS_SHOWN]:
        out.note(f"  {error}")
    for old, new in generated.guesses.items():
        out.note(f"  {new} is a guess for {generated.sibling}'s {old}.")
    if backend.target.compiler == "GCC":
        out.say(f"{generated.code}\n\n{generated.declaration}")
    else:
        declaration = textwrap.indent(generated.declaration, "//   ")
        includes = "".join(f'#include "{header}"\n' for header in generated.includes)
        out.say(f"// In class {generated.owner}:\n{declaration}\n{includes}\n{generated.code}")


def serve(
    *,
    index: IndexFile,
    model: Model = None,
    llvm: Llvm = None,
    stdio: Annotated[bool, Parameter(show=False)] = True,
) -> int:
    """Run a language server on standard input and output, beside clangd."""
    try:
        toolchain = find_toolchain(llvm)
    except UserError as error:
        toolchain = None
        out.note(f"Hooks will go unchecked. {error}")
    BackendServer(Index.load(index), toolchain, model).serve()
    return 0


def _open(folder: Path, index: Path) -> Backend:
    backend = Backend.open(folder, Index.load(index))
    out.note_failures(backend.parsed.failures)
    return backend
