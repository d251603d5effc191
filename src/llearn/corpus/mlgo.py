"""Export a corpus as ml-compiler-opt's, whose layout `core.mlgo` describes."""

import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llearn.core import Failure, Jobs, Limits, Module, Toolchain
from llearn.core.compiler import UNOPTIMISED
from llearn.core.dataset import Row
from llearn.core.flags import group_flags, named_paths, relevant_flags
from llearn.core.jobs import ALL_CORES
from llearn.core.ledger import Ledger, file_stem
from llearn.core.mlgo import DESCRIPTION, without_local_arguments
from llearn.core.process import run, scratch_folder
from llearn.core.source_table import safe_path
from llearn.core.storage import FolderKind, write_atomically
from llearn.corpus.clang import ClangLanguage, compile_with
from llearn.corpus.languages import LANGUAGES
from llearn.corpus.layout import SIZE, Corpus
from llearn.corpus.origins import recall_roots
from llearn.corpus.pairs import source_text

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
    places = [root.resolve() for root in roots] or recall_roots(source.folder)
    others = [
        name for name in source.languages() if not isinstance(LANGUAGES.get(name), ClangLanguage)
    ]
    rows = (row for row in source.pairs(split, _COLUMNS) if row["language"] not in others)
    modules = (_as_module(number, row, places, confined) for number, row in enumerate(rows))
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
    notes = (f"Left out, as clang does not compile them: {', '.join(others)}.",) * bool(others)
    return MlgoSummary(folder, len(names), [f for f in outcomes if isinstance(f, Failure)], notes)


def _as_module(number: int, row: Row, roots: list[Path], confined: bool) -> Module:
    """Make a row a module again: in its project if that still has the file, and else on its own."""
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
    for root in roots if row.get("includes") else ():
        flags = relevant_flags(group_flags(words, root), root, root)
        headers = tuple(root / os.path.expanduser(header) for header in row["includes"])  # noqa: PTH111
        module = replace(
            alone, root=root, text=None, flags=flags, readable=(*headers, *named_paths(flags, root))
        )
        if module.can_read(path) and source_text(module.read()) == row["Source_Code"]:
            return module
    return replace(
        alone, flags=relevant_flags(group_flags(words, Path("/")), Path("/"), Path("/usr"))
    )


@dataclass(frozen=True)
class _Exporter:
    ledger: Ledger

    def __call__(self, module: Module) -> str | Failure:
        toolchain, language = self.ledger.toolchain, LANGUAGES[module.language]
        assert isinstance(language, ClangLanguage)
        additions = language.replay(module, source_text(module.read()), list(module.repairs))
        with scratch_folder() as scratch:
            compiled = compile_with(module, additions, UNOPTIMISED, toolchain, scratch, guess=False)
            if compiled.failure:
                hint = "\nName the project with --root." * (
                    compiled.failure.reason == "missing header"
                )
                return replace(compiled.failure, message=compiled.failure.message + hint)
            stem = file_stem(module)
            files = {
                f"{stem}.bc": compiled.output.read_bytes(),
                f"{stem}.cmd": b"\0".join(
                    map(os.fsencode, _cc1_arguments(compiled.module, toolchain))
                ),
            }
        self.ledger.record(module, (), files, {})
        return stem


def _cc1_arguments(module: Module, toolchain: Toolchain) -> list[str]:
    """Ask clang's driver what it would pass on to compile the module's bitcode."""
    host = [flag for flag in toolchain.host_flags if flag.startswith(("--target", "--no-default"))]
    asked = [*host, *module.arguments, "-w", "-###", "-c", "-x", "ir", "-"]
    words = shlex.split(run([toolchain.tool("clang"), *asked]).stderr.splitlines()[-1])
    return without_local_arguments(words[1:-1])
