"""The index: what llearn knows of a user's own backends, in one safetensors file.

`functions` is a Parquet table of `Function`s, and `classes` is JSON: each compiler's classes, and
each target's. `spellings` and the arrays of `Corpus` follow from the functions, and are stored so
that the index loads at once. The note `targets` lists each target's folder and its files' digest.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from llearn.backend.source.hooks import Catalogue, Class, Hook, Method
from llearn.backend.source.reading import (
    Function,
)
from llearn.backend.source.targets import Compiler, Target
from llearn.core import UserError
from llearn.core.store.tensors import TensorFile, Tensors

if TYPE_CHECKING:
    from llearn.backend.completion.search import Completer

INDEX_FILE = TensorFile(
    "backend index", 1, "Make one with `llearn backend index SOURCES -o INDEX`."
)
_TYPES = {"line": pa.int32(), "masked": pa.list_(pa.string()), "literals": pa.list_(pa.string())}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Function._fields])


def index_file(path: str | Path) -> Path:
    """An index is a file, but a folder may stand for the one inside it."""
    return Path(path, "index.safetensors") if Path(path).is_dir() else Path(path)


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
    def load(path: str | Path) -> Index:
        """Read an index."""
        tensors, notes = INDEX_FILE.read(index_file(path))
        return Index(
            {Target(n, c, Path(f)): digest for n, c, f, digest in notes["targets"]}, tensors
        )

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
    def hooks(self) -> dict[str, Hook]:
        """Those of every compiler that it holds, by full name."""
        return {name: h for each in self._catalogues.values() for name, h in each.hooks.items()}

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

    def completer(self, model: str | Path | None = None) -> Completer:
        """Get ready to complete statements, with the model that ships or another."""
        from llearn.backend.completion.corpus import WORD, Corpus
        from llearn.backend.completion.network import Model
        from llearn.backend.completion.search import Completer

        corpus = Corpus(*(self._tensors[name] for name in Corpus._fields))
        spellings = json.loads(self._tensors["spellings"].tobytes())
        return Completer(
            spellings, corpus._replace(words=corpus.words.view(WORD)), Model.load(model)
        )
