"""The index: what llearn knows of a user's own backends, in one safetensors file.

`functions` is a Parquet table of `Function`s, and `classes` is JSON: each compiler's classes, and
each target's. `spellings` and the arrays of `Corpus` follow from the functions, and are stored so
that the index loads at once. The note `targets` lists each target's folder and its files' digest.
"""

import gc
import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from llearn import __version__
from llearn.backend.source.hooks import Catalogue, Class, Method
from llearn.backend.source.reading import (
    Function,
    compiler_files,
    compiler_of,
    read_compiler,
    read_target,
)
from llearn.backend.source.targets import Compiler, Target, find_targets
from llearn.core import Failure, Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.storage import printable
from llearn.core.tensors import TensorFile, Tensors

if TYPE_CHECKING:
    from llearn.backend.completion.search import Completer

_FILE = TensorFile("backend index", 1, "Make one with `llearn backend index SOURCES -o INDEX`.")
_TYPES = {"line": pa.int32(), "masked": pa.list_(pa.string()), "literals": pa.list_(pa.string())}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Function._fields])


def table_of(functions: Sequence[Function]) -> pa.Table:
    """Functions as a table."""
    return pa.table(list(zip(*functions, strict=True)) or [()] * len(_SCHEMA), schema=_SCHEMA)


@dataclass(frozen=True)
class Index:
    """An index that has been read. Its parts are decoded when they are first used."""

    digests: dict[Target, str]
    """The target with no name stands for a compiler's own code."""
    _tensors: Tensors = field(repr=False)

    @staticmethod
    def load(path: str | Path) -> "Index":
        """Read an index."""
        with _FILE.open(Path(path)) as (tensors, notes):
            listed = json.loads(notes["targets"])
            return Index({Target(n, c, Path(f)): digest for n, c, f, digest in listed}, tensors)

    @property
    def targets(self) -> list[Target]:
        """The backends that it holds."""
        return [target for target in self.digests if target.name]

    def table(self, *columns: str) -> pa.Table:
        """Some columns of every function, or all."""
        file = pq.ParquetFile(pa.BufferReader(self._tensors["functions"].data))
        return file.read(list(columns) or None)

    @cached_property
    def _texts(self) -> pa.Table:
        return self.table(*Function._fields[:-2])

    def functions(
        self,
        compiler: Compiler | None = None,
        **wanted: Collection[str],
    ) -> list[Function]:
        """The functions with one of some values in each column named, without masked tokens."""
        table = self._texts
        for column, values in (wanted | ({"compiler": [compiler]} if compiler else {})).items():
            table = table.filter(pc.is_in(table[column], pa.array(list(values), pa.string())))
        return [Function(**row, masked=[], literals=[]) for row in table.to_pylist()]

    @cached_property
    def _classes(self) -> dict[str, list[Any]]:
        return dict(json.loads(self._tensors["classes"].tobytes()))

    def classes(self, compiler: Compiler, target: str) -> dict[str, Class]:
        """A target's classes, or with no target, the compiler's."""
        listed = self._classes.get(f"{compiler} {target}", [])
        return {c[0]: Class(c[0], c[1], c[2], [Method(*m) for m in c[3]]) for c in listed}

    @cached_property
    def _catalogues(self) -> dict[Compiler, Catalogue]:
        return {
            t.compiler: Catalogue(self.classes(t.compiler, "")) for t in self.digests if not t.name
        }

    def catalogue(self, compiler: Compiler) -> Catalogue:
        """A compiler's hooks."""
        if compiler not in self._catalogues:
            raise UserError(f"The index holds nothing of {compiler}.", f"Index {compiler}'s tree.")
        return self._catalogues[compiler]

    @cached_property
    def _implemented(self) -> dict[Compiler, dict[str, set[tuple[str, str]]]]:
        defined = defaultdict(list)
        table = self.table("compiler", "target", "owner", "hook")
        for row in table.filter(pc.not_equal(table["hook"], "")).to_pylist():
            defined[row["compiler"], row["target"]].append((row["owner"], row["hook"]))
        found: dict[Compiler, dict[str, set[tuple[str, str]]]] = defaultdict(dict)
        for target in self.targets:
            own = self.classes(target.compiler, target.name)
            roles = {name: self.catalogue(target.compiler).role_of(name, own) for name in own}
            # GCC's backends set many hooks to functions that are not their own.
            pairs = [(c.name, method.name) for c in own.values() for method in c.methods]
            pairs += [*defined[target.compiler, target.name], *((name, "") for name in own)]
            found[target.compiler][target.name] = {(roles[c], h) for c, h in pairs if c in roles}
        return found

    def implemented(self, compiler: Compiler) -> dict[str, set[tuple[str, str]]]:
        """Each target's hooks, each with its class's role. A role also stands with no hook."""
        return self._implemented.get(compiler, {})

    def completer(self, model: str | Path | None = None) -> "Completer":
        """Get ready to complete statements, with the model that ships or another."""
        from llearn.backend.completion.corpus import WORD, Corpus
        from llearn.backend.completion.network import Model
        from llearn.backend.completion.search import Completer

        arrays = self._tensors | {"words": self._tensors["words"].view(WORD)}
        corpus = Corpus(*(arrays[name] for name in Corpus._fields))
        return Completer(json.loads(arrays["spellings"].tobytes()), corpus, Model.load(model))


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
    summary, targets = IndexSummary(Path(output)), find_targets(sources, exclude)
    if not targets:
        raise UserError("Every target is excluded.", "Drop an --exclude.")
    old = Index.load(output) if add or Path(output).exists() else None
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


def _enter(digests: dict[Target, str], target: Target, digest: str) -> None:
    for same in [t for t in digests if (t.compiler, t.name) == (target.compiler, target.name)]:
        del digests[same]
    digests[target] = digest


def _digest(target: Target, basis: str, without: Collection[tuple[str, str, str]]) -> str:
    """Changes with the target's files, with the compiler's, and with what is left out."""
    files = [target.folder / f for f in target.files()] if target.name else compiler_files(target)
    stamps = [
        (str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()
    ]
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
    _FILE.write(summary.index, tensors, {"targets": json.dumps(listed)})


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
