"""Answer rows of any of ComBack's three tasks."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path, PurePath
from typing import NamedTuple, cast

from llearn.backend.comback.generator import FunctionGenerator
from llearn.backend.comback.rows import (
    DESCRIPTION,
    FILE_CONTEXT,
    Row,
    check_row,
    cost_of_length,
    without_markers,
)
from llearn.backend.completion.file_context import FileContext
from llearn.backend.index.file import Index
from llearn.backend.source.masking import masker_for, unfinished_length
from llearn.backend.source.targets import CompilerName, Target, find_targets, targets_named
from llearn.core import Jobs, UserError
from llearn.core.jobs import ALL_CORES
lazy from llearn.backend.completion.search import Completer


def predict_rows(
    rows: Sequence[Row],
    index: Index,
    jobs: Jobs = ALL_CORES,
    *,
    context: Sequence[str | Path] = (),
    model: str | Path | None = None,
) -> Iterator[Row]:
    """Give `{"Idx", "prediction"}` for each row, from its question alone.

    `context` names the sources that the rows came from. With it, a completion also sees its file up
    to the cut, and its header. Its answer then says `"setting": "file context"`.
    """
    answerer = _RowAnswerer(index, find_targets(context) if context else [], model)
    with jobs.map(answerer.answer, rows, "predict") as answers:
        yield from answers


def indexed_targets_of(rows: Sequence[Row], index: Index) -> list[str]:
    """The rows' targets that an index holds. The index may contain the answers to their rows."""
    return sorted({row["Target"] for row in rows} & {target.name for target in index.targets})


class _MaskedFunction(NamedTuple):
    name: str
    path: str
    line: int
    tokens: list[str]


class _RowAnswerer:
    """Answers rows from any number of threads, loading only what those rows need."""

    def __init__(self, index: Index, sources: list[Target], model: str | Path | None) -> None:
        self._index, self._sources, self._model = index, sources, model
        self._generator = cache(self._make_generator)
        self._functions_in = cache(self._read_functions)
        self._file_context = cache(FileContext)
        self._thread = threading.local()

    @property
    def _completer(self) -> Completer:
        """The calling thread's completer, since one cannot be shared."""
        if not hasattr(self._thread, "completer"):
            self._thread.completer = self._index.completer(self._model)
        return cast("Completer", self._thread.completer)

    def _make_generator(self, compiler: CompilerName) -> FunctionGenerator:
        self._index.catalogue(compiler)  # This raises an error if the index lacks the compiler.
        functions = self._index.functions(compiler)
        return FunctionGenerator([f for f in functions if f.description or f.hook])

    def answer(self, row: Row) -> Row:
        try:
            check_row(row)
        except ValueError as error:
            raise UserError(f"A row {error}.", "Give it ComBack's keys.") from None
        return {"Idx": row["Idx"], **self._prediction(row)}

    def _prediction(self, row: Row) -> Row:
        compiler: CompilerName = "GCC" if row["Compiler_Type"].upper() == "GCC" else "LLVM"
        if "Template_token" not in row:
            question = row[DESCRIPTION], row["TS_V_token"], row["Target"]
            return {"prediction": self._generator(compiler).generate(*question)}
        given = without_markers(row["Template_token"])
        length_cost = partial(cost_of_length, unfinished_length(given))
        if not self._sources:
            return {"prediction": self._completer.complete(given, length_cost=length_cost).tokens}
        function, file = self._context_of(row, compiler, given)
        completion = self._completer.complete(function, file, length_cost=length_cost)
        return {"prediction": completion.tokens, "setting": FILE_CONTEXT}

    def _read_functions(self, target: Target, stem: str) -> list[_MaskedFunction]:
        """The functions in a target's files of one stem. A row names its file only by the stem."""
        functions, masker = [], masker_for(target.name)
        for path in (path for path in target.files() if PurePath(path).stem == stem):
            if file := self._file_context(target).outline(PurePath(path)):
                for function in file.definitions:
                    masked, _ = masker.mask(file.source.tokens[function.first : function.stop])
                    line = file.source.line(function.first)
                    functions.append(_MaskedFunction(function.name, path, line, masked))
        return functions

    def _context_of(
        self, row: Row, compiler: CompilerName, given: list[str]
    ) -> tuple[list[str], list[str]]:
        """Find a row in the sources. Gives its function up to the cut, and the file before that.

        The first match is taken, because a later one could lie past the answer and so reveal it.
        """
        target = targets_named(row["Target"], [t for t in self._sources if t.compiler == compiler])[
            0
        ]
        for name, path, line, tokens in self._functions_in(target, str(row.get("File"))):
            if name != row.get("Func"):
                continue
            for at in range(len(tokens)):
                if tokens[at : at + len(given)] == given:
                    return tokens[: at + len(given)], self._file_context(target).before(path, line)
        raise UserError(
            f"The row with Idx {row['Idx']} is not in {target.folder}, by its File and Func.",
            "Give --context the sources that the rows were made from.",
        )
