"""Fork one of LLVM's targets under a new name, as a plugin for the installed `llc`."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from llearn.backend.source.lexer import is_word, lex
from llearn.backend.source.reading import LARGEST_FILE_BYTES
from llearn.backend.source.tablegen import rules_of
from llearn.backend.source.targets import Target, name_pattern, prefix_of, target_at
from llearn.core import Jobs, Limits, Toolchain, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.run import run
from llearn.core.text import read_text

_COPIED = (".cpp", ".h", ".td", ".def", ".inc")
_OPTION = re.compile(r'(cl::(?:opt|list|alias|bits)\b[^;("]*\(\s*")([^"]+)')
_REGISTRATION = re.compile(
    r"(RegisterTarget<\s*(?:llvm::)?Triple::)(\w+)([^(]*\([^,]*,\s*\")([^\"]+)"
)
_INITIALISER = re.compile(r"\bLLVMInitialize\w+(?=\(\)\s*\{)")
_BUILD_SECONDS = 3600


@dataclass(frozen=True)
class NewTarget:
    """A target that has been forked and built."""

    folder: Path
    library: Path
    llc: list[str]
    """The command that runs it."""
    test: Path


def new_target(
    name: str, parent: Target, output: str | Path, toolchain: Toolchain, jobs: Jobs = ALL_CORES
) -> NewTarget:
    """Copy, rename, build, and run the smoke test."""
    folder = Path(output).resolve()
    _refuse_mistakes(name, parent, folder, toolchain)
    files = dict(_renamed_files(name, parent, toolchain))
    registered = next(
        (found for text in files.values() if (found := _REGISTRATION.search(text))), None
    )
    if not registered:
        raise UserError(f"{parent.name} has no RegisterTarget.", "Fork another target.")
    # No triple names the fork, so it takes its parent's and is chosen by -march.
    triple, march = (
        registered[4].replace(name.lower(), prefix_of(parent.name).lower()),
        registered[4],
    )
    files = {path: _REGISTRATION.sub(r"\1UnknownArch\3\4", text) for path, text in files.items()}
    library = folder / "build" / f"{name}.so"
    llc = [str(toolchain.tool("llc")), f"-load={library}", f"-march={march}", f"-mtriple={triple}"]
    files |= _own_files(name, parent, files, toolchain, march=march, triple=triple)
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        _build(folder, parent, toolchain, jobs)
    except KeyboardInterrupt, OSError:  # Half a fork would only stand in the next one's way.
        for made in {Path(path).parts[0] for path in (*files, "build")}:
            path_made = folder / made
            shutil.rmtree(path_made) if path_made.is_dir() else path_made.unlink(missing_ok=True)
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
    target_at(parent.folder)


def _renamed_files(name: str, parent: Target, toolchain: Toolchain) -> Iterator[tuple[str, str]]:
    old = prefix_of(parent.name)
    spellings = {
        old.upper(): name.upper(),
        old.capitalize(): name,
        old.lower(): name.lower(),
        old: name,
    }
    patterns = {name_pattern(spelling): new for spelling, new in reversed(spellings.items())}
    owned = _owned_by_headers(old, toolchain)

    def rename(found: re.Match[str]) -> str:
        word = found[0]
        if word in owned or "/" in word or "::" in word:
            return word
        for pattern, new in patterns.items():
            word = pattern.sub(new, word)
        return word

    def option(found: re.Match[str]) -> str:
        """LLVM refuses a second option of one name."""
        return found[0] if name.lower() in found[2] else f"{found[1]}{name.lower()}-{found[2]}"

    # LLVM's own headers, and names that they qualify, match as one word.
    words = re.compile(rf"\bllvm/[\w/.]+|\b(?:Triple|ELF|CallingConv)::\w+|\b\w*(?i:{old})\w*")
    for path in sorted(
        p
        for p in parent.folder.rglob("*")
        if p.suffix in _COPIED and "build" not in p.relative_to(parent.folder).parts
    ):
        text = words.sub(rename, read_text(path, LARGEST_FILE_BYTES))
        yield words.sub(rename, str(path.relative_to(parent.folder))), _OPTION.sub(option, text)


def _owned_by_headers(old: str, toolchain: Toolchain) -> set[str]:
    """The identifiers with the parent's name that LLVM declares, such as `MSP430Attrs`."""
    holds = re.compile(rf"(?<![a-z]){old.lower()}(?![a-z])|{old}|{old.upper()}").search
    owned = set()
    for path in (toolchain.prefix / "include/llvm").rglob("*"):
        if (
            path.suffix in _COPIED
            and "Config" not in path.parts
            and old.lower() in (text := path.read_text(errors="replace")).lower()
        ):
            lines = "\n".join(line for line in text.split("\n") if old.lower() in line.lower())
            owned |= {token for token in lex(lines).tokens if is_word(token) and holds(token)}
    return {word for word in owned if word.lower() != old.lower() and "LLVMInitialize" not in word}


def _own_files(
    name: str, parent: Target, files: dict[str, str], toolchain: Toolchain, **values: str
) -> dict[str, str]:
    old = prefix_of(parent.name)
    calls = sorted({call for text in files.values() for call in _INITIALISER.findall(text)})
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("llearn.backend.fork"),
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    facts = values | {
        "name": name,
        "parent": parent.name,
        "rules": [
            (
                file.replace(old, name),
                rule.definitions.replace(old, name),
                " ".join(rule.options).replace(old, name),
            )
            for file, rule in rules_of(parent).items()
        ],
        "calls": sorted(calls, key=lambda call: not call.endswith("TargetInfo")),
        "rtti": toolchain.has_rtti(),
    }
    paths = (
        "CMakeLists.txt",
        "Plugin.cpp",
        "README.md",
        "test/smoke.ll",
        "test/lit.cfg.py",
        ".gitignore",
    )
    return {
        path: templates.get_template(f"{Path(path).name.lstrip('.')}.jinja").render(facts)
        for path in paths
    }


def _build(folder: Path, parent: Target, toolchain: Toolchain, jobs: Jobs) -> None:
    build, cmake = folder / "build", str(shutil.which("cmake"))
    flags = shlex.join(("--driver-mode=g++", *toolchain.linking_flags, "-Qunused-arguments"))
    settings = [
        f"-DLLVM_PREFIX={toolchain.prefix}",
        f"-DCMAKE_CXX_COMPILER={toolchain.tool('clang')}",
    ]
    steps = {
        "configure": [
            cmake,
            "-S",
            str(folder),
            "-B",
            str(build),
            *settings,
            f"-DCMAKE_CXX_FLAGS={flags}",
        ],
        "build": [cmake, "--build", str(build), "--parallel", str(jobs.count)],
        "test": [cmake, "--build", str(build), "--target", "check"],
    }
    for done, (step, command) in enumerate(steps.items()):
        jobs.progress(f"new: {step}", done, len(steps))
        finished = run(
            command, env={"PATH": os.environ.get("PATH", os.defpath)}, limits=Limits(_BUILD_SECONDS)
        )
        if not finished.ok:
            errors = [line for line in finished.stderr.splitlines() if "rror" in line]
            raise UserError(
                f"The fork in {folder} failed to {step}:\n"
                + ("\n".join(errors[:8]) or finished.stderr[-2000:]),
                f"{parent.name} has to be of LLVM {LLVM_MAJOR}, and to need only the headers that"
                " LLVM installs. Mend the fork, or start from ARC, Lanai or MSP430.",
            )
