"""Fork one of LLVM's targets under a new name, as a plugin for the installed `llc`."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import jinja2

from llearn.backend.fork.renaming import renamed_sources
from llearn.backend.source.tablegen import rules_of
from llearn.backend.source.targets import Target, prefix_of, target_at, targets_named
from llearn.core import Jobs, Limits, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.run import run
lazy from llearn.backend.index.file import Index

# As in `RegisterTarget<Triple::lanai> X(getTheLanaiTarget(), "lanai", ...)`.
_REGISTRATION = re.compile(
    r"(?P<head>RegisterTarget<\s*(?:llvm::)?Triple::)\w+"
    r'(?P<middle>[^(]*\([^,]*,\s*")(?P<march>[^"]+)'
)
_INITIALISER = re.compile(r"\bLLVMInitialize\w+(?=\(\)\s*\{)")
_TEMPLATED_FILES = (
    "CMakeLists.txt",
    "Plugin.cpp",
    "README.md",
    "test/smoke.ll",
    "test/lit.cfg.py",
    ".gitignore",
)
_BUILD_SECONDS = 3600


@dataclass(frozen=True)
class NewTarget:
    """A target that has been forked and built."""

    folder: Path
    library: Path
    llc: list[str]
    """The command that runs `llc` with the new target."""
    test: Path


def find_parent(name_or_folder: str, index: str | Path | None = None) -> Target:
    """The target to fork: the one that an index has by some name, or the one in a folder."""
    if index and "/" not in name_or_folder:
        # GCC's targets sort before LLVM's, so LLVM's is taken if both have the name.
        return targets_named(name_or_folder, Index.load(index).targets)[-1]
    if not Path(name_or_folder).is_dir():
        raise UserError(
            f"{name_or_folder} is not a folder.", "Name a target's folder, or add --index."
        )
    return target_at(name_or_folder)


def new_target(
    name: str, parent: Target, output: str | Path, toolchain: Toolchain, jobs: Jobs = ALL_CORES
) -> NewTarget:
    """Copy `parent` into `output` under a new name, build it, and run its smoke test."""
    folder = Path(output).resolve()
    _refuse_mistakes(name, parent, folder, toolchain)
    sources = renamed_sources(parent, name, toolchain)
    registration = next(filter(None, map(_REGISTRATION.search, sources.values())), None)
    if not registration:
        raise UserError(f"{parent.name} has no RegisterTarget.", "Fork another target.")
    # No triple names the fork, so it uses its parent's, and only -march selects it.
    march = registration["march"]
    triple = march.replace(name.lower(), prefix_of(parent.name).lower())
    for_no_triple = r"\g<head>UnknownArch\g<middle>\g<march>"
    files = {path: _REGISTRATION.sub(for_no_triple, text) for path, text in sources.items()}
    files |= _templated_files(name, parent, files, toolchain, march=march, triple=triple)
    library = folder / "build" / f"{name}.so"
    llc = [str(toolchain.tool("llc")), f"-load={library}", f"-march={march}", f"-mtriple={triple}"]
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        _build(folder, parent, toolchain, jobs)
    except KeyboardInterrupt, OSError:  # The next attempt would refuse a half-filled folder.
        for entry in {folder / Path(path).parts[0] for path in (*files, "build")}:
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
        raise
    return NewTarget(folder, library, llc, folder / "test/smoke.ll")


def _refuse_mistakes(name: str, parent: Target, folder: Path, toolchain: Toolchain) -> None:
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]{1,40}", name):
        raise UserError(f"{name!r} cannot name a target.", "Use letters and digits, as in Toy.")
    built_in = toolchain.ask("llvm-config", "--targets-built").lower().split()
    if name.lower() in (*built_in, parent.name.lower()):
        raise UserError(f"LLVM has a target {name} already.", "Choose another name.")
    if parent.compiler != "LLVM":
        raise UserError(f"{parent.name} is one of GCC's.", "Fork one of LLVM's targets.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and will not be overwritten.", "Name a new folder.")
    if not (shutil.which("cmake") and shutil.which("make")):
        raise UserError("A target is built with CMake and make.", "Install them.")
    target_at(parent.folder)  # An indexed target's folder may have gone since.


def _templated_files(
    name: str, parent: Target, sources: dict[str, str], toolchain: Toolchain, **values: str
) -> dict[str, str]:
    """The files that make a fork a project of its own: its build, its plugin entry and its test."""
    old = prefix_of(parent.name)
    rules = [
        [text.replace(old, name) for text in (output, rule.definitions, " ".join(rule.options))]
        for output, rule in rules_of(parent).items()
    ]
    initialisers = {call for text in sources.values() for call in _INITIALISER.findall(text)}
    variables = values | {
        "name": name,
        "parent": parent.name,
        "rules": rules,
        # The target must be registered before its parts are.
        "calls": sorted(initialisers, key=lambda call: (not call.endswith("TargetInfo"), call)),
        "rtti": toolchain.has_rtti(),
    }
    loader = jinja2.PackageLoader("llearn.backend.fork")
    templates = jinja2.Environment(loader=loader, keep_trailing_newline=True, trim_blocks=True)
    return {
        path: templates.get_template(f"{Path(path).name.lstrip('.')}.jinja").render(variables)
        for path in _TEMPLATED_FILES
    }


def _build(folder: Path, parent: Target, toolchain: Toolchain, jobs: Jobs) -> None:
    build, cmake = str(folder / "build"), str(shutil.which("cmake"))
    flags = shlex.join(("--driver-mode=g++", *toolchain.linking_flags, "-Qunused-arguments"))
    settings = [
        f"-DLLVM_PREFIX={toolchain.prefix}",
        f"-DCMAKE_CXX_COMPILER={toolchain.tool('clang')}",
        f"-DCMAKE_CXX_FLAGS={flags}",
    ]
    steps = {
        "configure": [cmake, "-S", str(folder), "-B", build, *settings],
        "build": [cmake, "--build", build, "--parallel", str(jobs.count)],
        "test": [cmake, "--build", build, "--target", "check"],
    }
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    for done, (step, command) in enumerate(steps.items()):
        jobs.progress(f"new: {step}", done, len(steps))
        finished = run(command, env=environment, limits=Limits(_BUILD_SECONDS))
        if not finished.ok:
            errors = [line for line in finished.stderr.splitlines() if re.search("[Ee]rror", line)]
            raise UserError(
                f"The fork in {folder} failed to {step}:\n"
                + ("\n".join(errors[:8]) or finished.stderr[-2000:]),
                f"{parent.name} has to be of LLVM {LLVM_MAJOR}, and to need only the headers that"
                " LLVM installs. Fix the fork, or start from ARC, Lanai or MSP430.",
            )
