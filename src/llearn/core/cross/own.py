"""Compile a module with the compiler that its database names, to compare clang's code with it."""

from collections.abc import Sequence
from dataclasses import replace

from llearn.core.cross.installed import InstalledCompiler, installed_compiler
from llearn.core.errors import Failure, Refusal, UserError
from llearn.core.llvm.reasons import failure_of
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.run import Limits, run, scratch_folder
from llearn.core.project.languages import X_OF_LANGUAGE
from llearn.core.project.module import Module
from llearn.core.project.own_command import MISSING_COMPILER

_STAGE = "own compiler"


def own_compiler(module: Module) -> InstalledCompiler | Failure | None:
    """The compiler of a module's database, or None if there is none but llearn's own clang."""
    if module.own is None:
        return None
    if isinstance(module.own.program, Refusal):
        return Failure(module.path, _STAGE, *module.own.program)
    try:
        compiler = installed_compiler(module.own.program, Limits(confined=module.limits.confined))
    except UserError as error:
        return Failure(module.path, _STAGE, MISSING_COMPILER, str(error))
    is_llearns_clang = not compiler.is_gcc and compiler.version.startswith(f"{LLVM_MAJOR}.")
    return None if is_llearns_clang else compiler


def compile_with_own_compiler(module: Module, extra: Sequence[str] = ()) -> bytes | Failure | None:
    """Make a module's object with its database's compiler and flags, and then the `extra` flags.

    The result is None where that of `own_compiler` is.
    """
    compiler = module.refused(_STAGE) or own_compiler(module)
    if not isinstance(compiler, InstalledCompiler):
        return compiler
    assert module.own
    flags = module.own.clang_flags
    if compiler.is_gcc:
        try:
            flags = _checked_gcc_flags(compiler, module)
        except UserError as error:
            return Failure(module.path, _STAGE, "rejected flag", str(error))
    words = [*flags, *extra, "-w", "-c", "-x", X_OF_LANGUAGE[module.language], module.argument]
    readable, _ = module.reach.rules(module.root, module.listing)
    with scratch_folder() as scratch:
        finished = run(
            [compiler.program, *words, "-o", scratch / "output.o"],
            cwd=module.root,
            env={"TMPDIR": str(scratch), "HOME": str(scratch)},
            limits=module.limits,
            access=replace(compiler.access, read=tuple(readable), write=(scratch,)),
        )
        if finished.ok and not (scratch / "output.o").exists():
            finished = replace(finished, status=1, stderr="error: these flags make no output")
        if not finished.ok:
            return failure_of(module.path, _STAGE, [compiler.name, *words], finished, scratch)
        return (scratch / "output.o").read_bytes()


def _checked_gcc_flags(compiler: InstalledCompiler, module: Module) -> tuple[str, ...]:
    """A module's flags for GCC, without any that would make it read specs from the project."""
    assert module.own
    # avr-gcc reads a specs file for its -mmcu, from the working folder if it has none of its own.
    compiler.ask(*module.own.machine_flags, "-E", "-xc", "-")
    return compiler.without_foreign_specs(module.own.gcc_flags)
