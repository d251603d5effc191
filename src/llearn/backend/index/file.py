"""The index: everything that llearn has read from a user's backends, in one safetensors file.

`functions` is a Parquet table with a row for each `FunctionDefinition`. `classes` is JSON, with the
classes of each compiler and each target under "COMPILER TARGET". `spellings` and the arrays of
`TokenIndex` are derived from the functions, and are stored so that the index loads quickly.

The note `targets` lists each target's name, compiler, folder, and the digest of its files.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from llearn.backend.source.catalogue import Catalogue, Classes, Hook
from llearn.backend.source.declarations import ClassDeclaration, Method
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import CompilerName, Target
from llearn.core import UserError
from llearn.core.store.tensors import TensorFile, Tensors

# These need numba, which is slow to import, and only completion uses them.
lazy from llearn.backend.completion.model import CompletionModel
lazy from llearn.backend.completion.search import Completer
lazy from llearn.backend.completion.token_index import WORD, TokenIndex

type Implemented = set[tuple[str, str]]
"""The hooks that a target implements, as pairs of a class's role and a hook's full name.

A role is the compiler class that a target's class derives from. Each role that the target has a
class for also appears with an empty name.
"""
INDEX_FILE = TensorFile(
    "backend index", 1, "Make one with `llearn backend index SOURCES -o INDEX`."
)
_TYPES = {"line": pa.int32(), "masked": pa.list_(pa.string()), "literals": pa.list_(pa.string())}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in FunctionDefinition._fields])


def index_file(path: str | Path) -> Path:
    """The file of an index. A folder stands for the `index.safetensors` inside it."""
    return Path(path, "index.safetensors") if Path(path).is_dir() else Path(path)


def table_of(functions: Sequence[FunctionDefinition]) -> pa.Table:
    """Turn functions into a table with one row each."""
    columns = list(zip(*functions, strict=True)) or [()] * len(_SCHEMA)
    return pa.table(columns, schema=_SCHEMA)


@dataclass(frozen=True)
class Index:
    """An opened index. Each part of it is decoded on first use."""

    digests: dict[Target, str]
    """The digest of each target's files. A target with no name is a compiler's own code."""
    _tensors: Tensors = field(repr=False)

    @staticmethod
    def load(path: str | Path) -> Index:
        """Read an index."""
        tensors, notes = INDEX_FILE.read(index_file(path))
        digests = {
            Target(name, compiler, Path(folder)): digest
            for name, compiler, folder, digest in notes["targets"]
        }
        return Index(digests, tensors)

    @property
    def targets(self) -> list[Target]:
        """The indexed backends."""
        return [target for target in self.digests if target.name]

    def table(self, *columns: str) -> pa.Table:
        """The table of functions, with the named columns or else with all."""
        file = pq.ParquetFile(pa.BufferReader(self._tensors["functions"].data))
        return file.read(list(columns) or None)

    @cached_property
    def _table_without_tokens(self) -> pa.Table:
        return self.table(*(name for name in _SCHEMA.names if name not in ("masked", "literals")))

    def functions(
        self, compiler: CompilerName | None = None, **wanted: Collection[str]
    ) -> list[FunctionDefinition]:
        """Select functions by the values allowed in some columns, as in `name=["LowerCall"]`.

        Their `masked` and `literals` are left empty, since those columns are slow to decode.
        """
        if compiler:
            wanted["compiler"] = [compiler]
        table = self._table_without_tokens
        for column, values in wanted.items():
            table = table.filter(pc.is_in(table[column], pa.array(list(values), pa.string())))
        return [FunctionDefinition(**row, masked=[], literals=[]) for row in table.to_pylist()]

    @cached_property
    def _stored_classes(self) -> dict[str, list[Any]]:
        return dict(json.loads(self._tensors["classes"].tobytes()))

    def classes(self, compiler: CompilerName, target: str) -> Classes:
        """A target's classes or, if `target` is empty, the compiler's."""
        return {
            name: ClassDeclaration(name, bases, path, [Method(*method) for method in methods])
            for name, bases, path, methods in self._stored_classes.get(f"{compiler} {target}", [])
        }

    @cached_property
    def _catalogues(self) -> dict[CompilerName, Catalogue]:
        compilers = (target.compiler for target in self.digests if not target.name)
        return {compiler: Catalogue(self.classes(compiler, "")) for compiler in compilers}

    def catalogue(self, compiler: CompilerName) -> Catalogue:
        """A compiler's classes and hooks. It is an error if the index lacks that compiler."""
        if compiler not in self._catalogues:
            raise UserError(f"The index holds nothing of {compiler}.", f"Index {compiler}'s tree.")
        return self._catalogues[compiler]

    @cached_property
    def hooks(self) -> dict[str, Hook]:
        """The hooks of every indexed compiler, by full name."""
        catalogues = self._catalogues.values()
        return {name: hook for catalogue in catalogues for name, hook in catalogue.hooks.items()}

    @cached_property
    def _implemented(self) -> dict[CompilerName, dict[str, Implemented]]:
        defined = defaultdict(list)
        table = self.table("compiler", "target", "owner", "hook")
        for row in table.filter(pc.not_equal(table["hook"], "")).to_pylist():
            defined[row["compiler"], row["target"]].append((row["owner"], row["hook"]))
        implemented: dict[CompilerName, dict[str, Implemented]] = defaultdict(dict)
        for target in self.targets:
            classes = self.classes(target.compiler, target.name)
            catalogue = self.catalogue(target.compiler)
            roles = {name: catalogue.role_of(name, classes) for name in classes}
            # A GCC backend sets many hooks to functions that it does not define. Only the methods
            # of its class list those.
            pairs = [(name, method.name) for name in classes for method in classes[name].methods]
            pairs += defined[target.compiler, target.name]
            pairs += [(name, "") for name in classes]
            implemented[target.compiler][target.name] = {
                (roles[owner], hook) for owner, hook in pairs if owner in roles
            }
        return implemented

    def implemented(self, compiler: CompilerName) -> dict[str, Implemented]:
        """The hooks that each of a compiler's targets implements, by the target's name."""
        return self._implemented.get(compiler, {})

    def completer(self, model: str | Path | None = None) -> Completer:
        """Make a completer of statements, with a model's file or else with the shipped model."""
        arrays = {name: self._tensors[name] for name in TokenIndex._fields}
        arrays["words"] = arrays["words"].view(WORD)
        spellings = json.loads(self._tensors["spellings"].tobytes())
        return Completer(spellings, TokenIndex(**arrays), CompletionModel.load(model))
