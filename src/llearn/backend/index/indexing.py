"""Build an index, or bring one up to date."""

import gc
import hashlib
import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from llearn import __version__
from llearn.backend.index.file import INDEX_FILE, Index, index_file, table_of
from llearn.backend.source.catalogue import Catalogue
from llearn.backend.source.declarations import ClassDeclaration
from llearn.backend.source.reading import (
    compiler_files,
    compiler_tree,
    read_compiler,
    read_target,
)
from llearn.backend.source.targets import CompilerName, Target, find_targets
from llearn.core import Failure, Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.files import printable
from llearn.core.store.outputs import check_replaceable
lazy from llearn.backend.completion.token_index import build_token_index

type FunctionKey = tuple[str, str, str]
"""Identifies a function as ComBack's rows do: by its target, its file's stem and its name."""


@dataclass
class IndexSummary:
    """What `build_index` read and wrote."""

    index: Path
    targets: list[str] = field(default_factory=list)
    reused: int = 0
    """How many targets were unchanged, and so were taken from the earlier index."""
    functions: int = 0
    tokens: int = 0
    failures: list[Failure] = field(default_factory=list)


def build_index(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    exclude: Collection[str] = (),
    without: Collection[FunctionKey] = (),
    add: bool = False,
) -> IndexSummary:
    """Index the backends under some folders, reusing the unchanged ones that `output` holds.

    `exclude` names targets to leave out, and `without` single functions. With `add`, the targets
    that `output` holds are kept even if they are not under `sources`.
    """
    summary, targets = IndexSummary(index_file(output)), find_targets(sources, exclude)
    if not targets:
        raise UserError("Every target is excluded.", "Drop an --exclude.")
    old = Index.load(output) if add else _earlier_index(summary.index)
    digests = dict(old.digests) if old and add else {}
    for compiler in dict.fromkeys(target.compiler for target in targets):
        tree = next((t for t in digests if t.compiler == compiler and not t.name), None)
        if not tree:
            tree = compiler_tree(compiler, targets)
            _set_digest(digests, tree, _digest(tree, "", without))
        for target in targets:
            if target.compiler == compiler:
                _set_digest(digests, target, _digest(target, digests[tree], without))
    with _without_garbage_collection():
        table, classes = _gather(digests, old, set(without), summary, jobs)
    summary.targets = [target.name for target in digests if target.name]
    summary.functions = pc.sum(pc.not_equal(table["target"], "")).as_py() or 0
    if summary.functions:
        _write(summary, digests, table, classes)
    return summary


def _earlier_index(path: Path) -> Index | None:
    """The index at `path`, unless it is missing or damaged. Any other file there is an error."""
    if not path.is_file() or not path.stat().st_size:
        return None
    check_replaceable(path, "backend index", INDEX_FILE.kind.encode())
    try:
        old = Index.load(path)
        # An array's checksum is verified only when the array is read.
        old.table("target")
        old.classes("LLVM", "")
    except UserError:
        return None
    return old


def _set_digest(digests: dict[Target, str], target: Target, digest: str) -> None:
    """Record a target's digest, in place of that of any target of its name in another folder."""
    for other in list(digests):
        if (other.compiler, other.name) == (target.compiler, target.name):
            del digests[other]
    digests[target] = digest


def _digest(target: Target, compiler_digest: str, without: Collection[FunctionKey]) -> str:
    """A hash that changes with a target's files, the compiler's, or the functions left out."""
    files = [target.folder / f for f in target.files()] if target.name else compiler_files(target)
    # A copy that keeps the time of modification, as from `rsync -t`, still has a new ctime.
    stats = {str(file): file.stat() for file in files if file.exists()}
    stamps = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()]
    left_out = sorted(key for key in without if key[0] == target.name)
    inputs = ascii((__version__, compiler_digest, stamps, left_out))
    return hashlib.sha256(inputs.encode()).hexdigest()[:16]


def _gather(
    digests: dict[Target, str],
    old: Index | None,
    without: set[FunctionKey],
    summary: IndexSummary,
    jobs: Jobs,
) -> tuple[pa.Table, dict[str, list[ClassDeclaration]]]:
    """Give the functions and classes of every target, from `old` where its digest is the same."""
    unchanged = {t for t, digest in digests.items() if old and old.digests.get(t) == digest}
    stored = old.table() if old and unchanged else table_of([])
    tables, all_classes, catalogues = [], {}, dict[CompilerName, Catalogue]()
    # A compiler's own code has no name, so it sorts before the targets that need its catalogue.
    for done, target in enumerate(sorted(digests, key=lambda t: (t.compiler, t.name)), 1):
        compiler, name = target.compiler, target.name
        if old and target in unchanged:
            classes = old.classes(compiler, name)
            rows = pc.and_(pc.equal(stored["compiler"], compiler), pc.equal(stored["target"], name))
            tables.append(stored.filter(rows))
            if name:
                summary.reused += 1
        elif name:
            parsed = read_target(target)
            classes = parsed.classes(compiler)
            functions = [
                function._replace(path=printable(function.path))
                for function in parsed.functions(compiler, name, catalogues[compiler])
                if (name, Path(function.path).stem, function.name) not in without
            ]
            tables.append(table_of(functions))
            summary.failures += parsed.failures
        else:
            catalogue, functions = read_compiler(target)
            classes = catalogue.classes
            tables.append(table_of(functions))
        if name and compiler == "LLVM":
            # The table of functions already says which hooks an LLVM target implements.
            classes = {key: declared._replace(methods=[]) for key, declared in classes.items()}
        catalogues.setdefault(compiler, Catalogue(classes))
        all_classes[f"{compiler} {name}"] = list(classes.values())
        jobs.progress("index", done, len(digests))
    return pa.concat_tables(tables), all_classes


def _write(
    summary: IndexSummary,
    digests: dict[Target, str],
    table: pa.Table,
    classes: dict[str, list[ClassDeclaration]],
) -> None:
    spellings, token_index = build_token_index(table)
    summary.tokens = len(token_index.exact_order)
    parquet = io.BytesIO()
    pq.write_table(table, parquet, compression="zstd")
    blobs = {
        "classes": json.dumps(classes).encode(),
        "spellings": json.dumps(spellings).encode(),
        "functions": parquet.getvalue(),
        "words": token_index.words.tobytes(),  # safetensors has no structured arrays.
    }
    byte_arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
    targets = [(t.name, t.compiler, str(t.folder), digest) for t, digest in digests.items()]
    INDEX_FILE.write(summary.index, token_index._asdict() | byte_arrays, {"targets": targets})


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would walk millions of tokens repeatedly and find no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
