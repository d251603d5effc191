"""Answer rows of all three tasks."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, cast

from llearn.backend.comback.context import Files
from llearn.backend.comback.masks import masker_for
from llearn.backend.comback.rows import (
    DESCRIPTION,
    Row,
    bare,
    check_row,
    cost_of_length,
    unfinished,
)
from llearn.backend.comback.transplant import Transplanter
from llearn.backend.index.file import Index
from llearn.backend.source.targets import Compiler, Target, find_targets, named
from llearn.core import Jobs, UserError
from llearn.core.jobs import ALL_CORES

if TYPE_CHECKING:
    from llearn.backend.completion.search import Completer


def predict_rows(
    rows: Sequence[Row],
    index: Index,
    jobs: Jobs = ALL_CORES,
    *,
    context: Sequence[str | Path] = (),
    model: str | Path | None = None,
) -> Iterator[Row]:
    """Give `{"Idx", "prediction"}` for each row, from its question alone.

    With `context`, the sources that the rows came from, a completion also sees its file up to the
    cut, and that file's header. Its answer then says `"setting": "file context"`.
    """
    answerer = _Answerer(index, find_targets(context) if context else [], model)
    with jobs.map(answerer.answer, rows, "predict") as answers:
        yield from answers


class _Answerer:
    def __init__(self, index: Index, sources: list[Target], model: str | Path | None) -> None:
        self._index, self._sources, self._model = index, sources, model
        self._transplanter, self._places = cache(self._described), cache(self._functions_of)
        self._files, self._thread = cache(Files), threading.local()

    @property
    def _completer(self) -> Completer:
        """Each thread has its own."""
        if not hasattr(self._thread, "completer"):
            self._thread.completer = self._index.completer(self._model)
        return cast("Completer", self._thread.completer)

    def _described(self, compiler: Compiler) -> Transplanter:
        self._index.catalogue(compiler)  # It refuses a compiler that the index lacks.
        return Transplanter([f for f in self._index.functions(compiler) if f.description or f.hook])

    def answer(self, row: Row) -> Row:
        try:
            check_row(row)
        except ValueError as error:
            raise UserError(f"A row {error}.", "Give it ComBack's keys.") from None
        return {"Idx": row["Idx"], **self._prediction(row)}

    def _prediction(self, row: Row) -> Row:
        compiler: Compiler = "GCC" if row["Compiler_Type"].upper() == "GCC" else "LLVM"
        if "Template_token" not in row:
            question = row[DESCRIPTION], row["TS_V_token"], row["Target"]
            return {"prediction": self._transplanter(compiler).write(*question)}
        given = bare(row["Template_token"])
        function, file = self._in_its_file(row, compiler, given) if self._sources else (given, [])
        cost = partial(cost_of_length, unfinished(given))
        tokens = self._completer.complete(function, file, length_cost=cost).tokens
        return {"prediction": tokens} | ({"setting": "file context"} if self._sources else {})

    def _functions_of(self, target: Target, stem: str) -> list[tuple[str, str, int, list[str]]]:
        found, masker = [], masker_for(target.name)
        for path in (path for path in target.files() if PurePath(path).stem == stem):
            if file := self._files(target).outline(PurePath(path)):
                for f in (f for f in file.functions if f.defined):
                    masked = masker.mask(file.source.tokens[f.first : f.stop])[0]
                    found.append((f.name, path, file.source.line(f.first), masked))
        return found

    def _in_its_file(
        self, row: Row, compiler: Compiler, given: list[str]
    ) -> tuple[list[str], list[str]]:
        """Find the row's tokens. The first place that has them cannot lie past the answer."""
        target = named(row["Target"], [t for t in self._sources if t.compiler == compiler])[0]
        for name, path, line, tokens in self._places(target, str(row.get("File"))):
            for at in range(len(tokens)) if name == row.get("Func") else ():
                if tokens[at : at + len(given)] == given:
                    return tokens[: at + len(given)], self._files(target).before(path, line)
        raise UserError(
            f"The row with Idx {row['Idx']} is not in {target.folder}, by its File and Func.",
            "Give --context the sources that the rows were made from.",
        )
