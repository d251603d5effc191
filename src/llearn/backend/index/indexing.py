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
from llearn.backend.source.hooks import Catalogue, Class
from llearn.backend.source.reading import (
    compiler_files,
    compiler_of,
    read_compiler,
    read_target,
)
from llearn.backend.source.targets import Compiler, Target, find_targets
from llearn.core import Failure, Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.store.files import printable
from llearn.core.store.outputs import check_replaceable


@dataclass
class IndexSummary:
    """What an index holds."""

    index: Path
    targets: list[str] = field(default_factory=list)
    reused: int = 0
    """How many of them were not read again."""
    functions: int = 0
    tokens: int = 0
    failures: list[Failure] = field(default_factory=list)


def build_index(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    exclude: Collection[str] = (),
    without: Collection[tuple[str, str, str]] = (),
    add: bool = False,
) -> IndexSummary:
    """Index the backends under some folders. Those that `output` has already are not read again.

    With `add`, it keeps its other targets too. `without` names functions to leave out, each by its
    target, its file's stem and its name.
    """
    summary, targets = IndexSummary(index_file(output)), find_targets(sources, exclude)
    if not targets:
        raise UserError("Every target is excluded.", "Drop an --exclude.")
    old = Index.load(output) if add else _worth_reusing(summary.index)
    digests = dict(old.digests) if old and add else {}
    for compiler in dict.fromkeys(target.compiler for target in targets):
        shared = next((t for t in digests if (t.compiler, t.name) == (compiler, "")), None)
        if not shared:
            shared = compiler_of(compiler, targets)
            _enter(digests, shared, _digest(shared, "", without))
        for target in (target for target in targets if target.compiler == compiler):
            _enter(digests, target, _digest(target, digests[shared], without))
    with _no_collections():
        table, classes = _gather(digests, old, set(without), summary, jobs)
    summary.targets = [target.name for target in digests if target.name]
    summary.functions = pc.sum(pc.not_equal(table["target"], "")).as_py() or 0
    if summary.functions:
        _write(summary, digests, table, classes)
    return summary


def _worth_reusing(path: Path) -> Index | None:
    """An index that is damaged is replaced, and a file that is no index is refused."""
    if not path.is_file() or not path.stat().st_size:
        return None
    check_replaceable(path, "backend index", INDEX_FILE.kind.encode())
    try:
        (old := Index.load(path)).table("target")
        old.classes("LLVM", "")
    except UserError:
        return None
    return old


def _enter(digests: dict[Target, str], target: Target, digest: str) -> None:
    for same in [t for t in digests if (t.compiler, t.name) == (target.compiler, target.name)]:
        del digests[same]
    digests[target] = digest


def _digest(target: Target, basis: str, without: Collection[tuple[str, str, str]]) -> str:
    """Changes with the target's files, with the compiler's, and with what is left out."""
    files = [target.folder / f for f in target.files()] if target.name else compiler_files(target)
    # A copy that keeps the time of modification, as from `rsync -t`, still has a new ctime.
    found = {str(file): file.stat() for file in files if file.exists()}
    stamps = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found.items()]
    left_out = sorted(each for each in without if each[0] == target.name)
    return hashlib.sha256(ascii((__version__, basis, stamps, left_out)).encode()).hexdigest()[:16]


def _gather(
    digests: dict[Target, str],
    old: Index | None,
    without: set[tuple[str, str, str]],
    summary: IndexSummary,
    jobs: Jobs,
) -> tuple[pa.Table, dict[str, list[Class]]]:
    kept = {t for t, digest in digests.items() if old and old.digests.get(t) == digest}
    stored = old.table() if old and kept else table_of([])
    tables, classes, catalogues = [], {}, dict[Compiler, Catalogue]()
    for done, target in enumerate(sorted(digests, key=lambda t: (t.compiler, t.name)), 1):
        compiler, name = target.compiler, target.name
        if old and target in kept:
            own = old.classes(compiler, name)
            same = pc.and_(pc.equal(stored["compiler"], compiler), pc.equal(stored["target"], name))
            tables.append(stored.filter(same))
            summary.reused += bool(name)
        elif name:
            reading = read_target(target)
            own = reading.classes(compiler)
            found = reading.functions(compiler, name, catalogues[compiler])
            functions = [f for f in found if (name, Path(f.path).stem, f.name) not in without]
            tables.append(table_of([f._replace(path=printable(f.path)) for f in functions]))
            summary.failures += reading.failures
        else:
            catalogue, functions = read_compiler(target)
            own = catalogue.classes
            tables.append(table_of(functions))
        if name and compiler == "LLVM":  # Its functions say what it implements.
            own = {key: each._replace(methods=[]) for key, each in own.items()}
        catalogues.setdefault(compiler, Catalogue(own))
        classes[f"{compiler} {name}"] = list(own.values())
        jobs.progress("index", done, len(digests))
    return pa.concat_tables(tables), classes


def _write(
    summary: IndexSummary,
    digests: dict[Target, str],
    table: pa.Table,
    classes: dict[str, list[Class]],
) -> None:
    from llearn.backend.completion.corpus import build_corpus

    spellings, corpus = build_corpus(table)
    summary.tokens = len(corpus.exact_order)
    pq.write_table(table, parquet := io.BytesIO(), compression="zstd")
    blobs = {"classes": json.dumps(classes).encode(), "spellings": json.dumps(spellings).encode()}
    blobs |= {"functions": parquet.getvalue(), "words": corpus.words.tobytes()}
    tensors = corpus._asdict() | {
        name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()
    }
    listed = [(t.name, t.compiler, str(t.folder), digest) for t, digest in digests.items()]
    INDEX_FILE.write(summary.index, tensors, {"targets": listed})


@contextmanager
def _no_collections() -> Iterator[None]:
    """Tokens are millions of objects with no cycles, for the collector to walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
