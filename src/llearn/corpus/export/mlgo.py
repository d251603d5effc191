"""Export a corpus as ml-compiler-opt's, whose layout `core.project.mlgo` describes."""

import json
import os
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Failure, Jobs, Limits, Module, Toolchain
from llearn.core.errors import Refusal
from llearn.core.flags.options import parse
from llearn.core.flags.reduce import named_paths, reduce_flags
from llearn.core.jobs import ALL_CORES
from llearn.core.llvm.compiler import UNOPTIMISED
from llearn.core.process.run import run, scratch_folder
from llearn.core.project.mlgo import DESCRIPTION, without_local_arguments
from llearn.core.project.reach import Boundary, Reach
from llearn.core.project.source_table import safe_path
from llearn.core.store.dataset import Row
from llearn.core.store.files import FolderKind, write_atomically
from llearn.core.store.ledger import Ledger, file_stem
from llearn.core.store.outputs import check_outputs
from llearn.corpus.compile.clang import ClangLanguage, compile_with
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import SIZE, Corpus
from llearn.corpus.rows.origins import Origins
from llearn.corpus.rows.pairs import source_text

MLGO_FOLDER = FolderKind("mlgo export", 1)
_COLUMNS = ["Source_Code", "path", "module", "flags", "repairs", "includes"]


@dataclass(frozen=True)
class MlgoSummary:
    """What an export wrote."""

    folder: Path
    modules: int
    failures: list[Failure]
    notes: tuple[str, ...]


def export_mlgo(
    corpus: str | Path,
    output: str | Path,
    toolchain: Toolchain,
    jobs: Jobs = ALL_CORES,
    *,
    split: str = SIZE,
    roots: Sequence[Path] = (),
    confined: bool = True,
) -> MlgoSummary:
    """Compile again, to unoptimised bitcode, the rows that clang compiled.

    A row that read its project's headers needs that project: where it was, or among `roots`.
    """
    source, folder = Corpus.open(corpus), Path(output)
    origins = Origins.recall(source.folder)
    origins.roots = [root.resolve() for root in roots] or origins.roots
    check_outputs([source.folder, *origins.roots], folder)
    other_languages = [
        name for name in source.languages() if not isinstance(LANGUAGES.get(name), ClangLanguage)
    ]
    rows = (row for row in source.pairs(split, _COLUMNS) if row["language"] not in other_languages)
    listing = secrets.token_hex(8)
    modules = (_as_module(n, row, origins, listing, confined) for n, row in enumerate(rows))
    with MLGO_FOLDER.claim(folder):
        description = folder / DESCRIPTION
        description.unlink(missing_ok=True)
        ledger = Ledger(folder, toolchain)
        ledger.keep_only([])
        with jobs.map(_Exporter(ledger), modules, "export") as results:
            outcomes = list(results)
        names = [outcome for outcome in outcomes if isinstance(outcome, str)]
        write_atomically(
            description, json.dumps({"modules": names, "has_thinlto": False}, indent=1).encode()
        )
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    notes = (
        (f"Left out, as clang does not compile them: {', '.join(other_languages)}.",)
        if other_languages
        else ()
    )
    return MlgoSummary(folder, len(names), failures, notes)


def _as_module(number: int, row: Row, origins: Origins, listing: str, confined: bool) -> Module:
    """Make a module of a row: in its project if the same file is still there, else alone."""
    path = safe_path(row.get("path") or f"source{number}", row["language"])
    words = [
        word.replace("~/", f"{Path.home()}/") if word[:2] != "-D" else word
        for word in row.get("flags") or ["-Oz"]
    ]
    alone = Module(
        Path("/"),
        path,
        row.get("module") or path,
        row["language"],
        repairs=tuple(row.get("repairs") or ()),
        limits=Limits(confined=confined),
        text=row["Source_Code"].encode(),
    )
    try:
        arguments = list(parse(words))
        for root in origins.roots if row.get("includes") else ():
            flags = reduce_flags(arguments, root, root).kept
            reach = _reach_of(named_paths(flags, root), root, origins)
            module = replace(alone, root=root, text=None, flags=flags, reach=reach, listing=listing)
            if module.can_read(path) and source_text(module.read()) == row["Source_Code"]:
                return module
        return replace(alone, flags=reduce_flags(arguments, Path("/"), None).kept)
    except ValueError as error:
        return replace(alone, refusal=Refusal("rejected flag", f"{error}."))


def _reach_of(paths: list[Path], root: Path, origins: Origins) -> Reach:
    """What a row's flags may open. A corpus is untrusted, since it may come from anyone.

    So its paths count only near the root, or where this user's own build of it was allowed to read.
    """
    built = [p for p in map(Path.resolve, paths) if p in origins.named or p in origins.folders]
    return Reach.of(built, root) + Reach.of(paths, root, Boundary(root))


@dataclass(frozen=True)
class _Exporter:
    """Writes one module's bitcode and command, and returns their name without the suffix."""

    ledger: Ledger

    def __call__(self, module: Module) -> str | Failure:
        toolchain, language = self.ledger.toolchain, LANGUAGES[module.language]
        assert isinstance(language, ClangLanguage)
        additions = language.replay(module, source_text(module.read()), list(module.repairs))
        with scratch_folder() as scratch:
            compiled = compile_with(module, additions, UNOPTIMISED, toolchain, scratch, guess=False)
            failure = compiled.failure
            if failure and failure.reason == "missing header":
                return replace(failure, message=f"{failure.message}\nName the project with --root.")
            if failure:
                return failure
            stem = file_stem(module)
            command = b"\0".join(map(os.fsencode, _cc1_arguments(compiled.module, toolchain)))
            files = {f"{stem}.bc": compiled.output.read_bytes(), f"{stem}.cmd": command}
        self.ledger.record(module, compiled, files, {})
        return stem


def _cc1_arguments(module: Module, toolchain: Toolchain) -> list[str]:
    """Ask clang's driver what it would pass on to compile the module's bitcode."""
    host = [flag for flag in toolchain.host_flags if flag.startswith(("--target", "--no-default"))]
    asked = [*host, *module.arguments, "-w", "-###", "-c", "-x", "ir", "-"]
    words = shlex.split(run([toolchain.tool("clang"), *asked]).stderr.splitlines()[-1])
    return without_local_arguments(words[1:-1])
