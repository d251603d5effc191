"""Export a corpus as IRCoder's training text: `train.jsonl` and `validation.jsonl`.

Each pair gives two lines, one in each direction:

    {"text": "SOURCE<source_to_llvm>IR", "language": "C", "level": "Perf_Optimized", "tokens": 812}
    {"text": "IR<llvm_to_source>SOURCE", ...}
"""

import hashlib
import json
import re
import statistics
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

lazy import tokenizers
lazy from scipy.cluster.hierarchy import DisjointSet

from llearn.core import UserError
from llearn.core.store.card import config_of, write_card
from llearn.core.store.dataset import Row
from llearn.core.store.files import FolderKind, replacing
from llearn.core.store.outputs import check_outputs
from llearn.core.store.sqlite import scratch_database
from llearn.corpus.layout import SPLITS, Corpus
from llearn.corpus.rows.duplicates import DuplicateIndex

IRCODER_FOLDER = FolderKind("ircoder export", 1)
TO_IR, TO_SOURCE = "<source_to_llvm>", "<llvm_to_source>"
_CARD_TEXT = f"""\
# Source and LLVM IR as training text

Each pair gives two lines: `SOURCE{TO_IR}IR` and `IR{TO_SOURCE}SOURCE`. Made with llearn.
"""
# Roughly how a code model's vocabulary cuts text.
_TOKEN = re.compile(r"[A-Za-z]{1,4}|\n *|[^ ]| {2,}")
_MOST_CHARACTERS_IN_A_TOKEN = 32


@dataclass(frozen=True)
class IRCoderSummary:
    """What an export wrote."""

    folder: Path
    lines: dict[str, int]
    """The number of lines in each file: `train` and `validation`."""
    tokens: dict[str, int]
    """The number of tokens written, by language."""
    too_long: int
    """The pairs left out for having more than `max_tokens`."""
    left_for_balance: int
    """The pairs left out to balance the languages."""


def export_ircoder(
    corpus: str | Path,
    output: str | Path,
    *,
    max_tokens: int = 4096,
    tokenizer: str | None = None,
    balance: bool = False,
    validation: float = 0.02,
    seed: int = 0,
) -> IRCoderSummary:
    """Write the pairs that fit in `max_tokens`, keeping near duplicates on one side of the split.

    `tokenizer` is a tokenizer.json or a model's name, without which tokens are estimated.
    With `balance`, no language has more tokens than the median one.
    """
    if not 0 <= validation <= 1:
        raise UserError(f"{validation} is no share of a corpus.", "Give --validation from 0 to 1.")
    source, folder = Corpus.open(corpus), Path(output)
    count_tokens = _token_counter(tokenizer)
    check_outputs([source.folder], folder)
    lines, tokens = {"train": 0, "validation": 0}, Counter[str]()
    too_long = left_for_balance = 0
    with IRCODER_FOLDER.claim(folder), ExitStack() as stack:
        measured = _measure(_pairs(source), count_tokens, max_tokens)
        totals = measured.tokens_by_language
        cap = statistics.median_low(totals.values()) if balance and totals else totals.total()
        files = {}
        for name in lines:
            partial = stack.enter_context(replacing(folder / f"{name}.jsonl"))
            files[name] = stack.enter_context(partial.open("w"))
        for row, length, number in zip(
            _pairs(source), measured.tokens, measured.source_numbers, strict=True
        ):
            if length > max_tokens:
                too_long += 1
            elif _hash_fraction(seed, "balance", number) * totals[row["language"]] >= cap:
                left_for_balance += 1
            else:
                group = measured.first_in_group.get(number, number)
                is_set_aside = _hash_fraction(seed, "split", group) < validation
                name = "validation" if is_set_aside else "train"
                _write_both_directions(row, length, files[name])
                lines[name] += 2
                tokens[row["language"]] += 2 * length
    _write_card(folder, lines)
    return IRCoderSummary(folder, lines, dict(tokens), too_long, left_for_balance)


def _write_card(folder: Path, lines: dict[str, int]) -> None:
    splits = {}
    for name, count in lines.items():
        if count:
            splits[name] = f"{name}.jsonl"
        else:
            (folder / f"{name}.jsonl").unlink()  # `datasets` refuses a folder with an empty split.
    write_card(folder, {"configs": [config_of(folder, "default", splits)]}, _CARD_TEXT)


@dataclass(frozen=True)
class _Measurements:
    """What the first pass learns. The arrays have an item for each pair, in the pairs' order."""

    tokens: array[int]
    source_numbers: array[int]
    first_in_group: dict[int, int]
    """For a source that has near duplicates, the lowest source number among them."""
    tokens_by_language: Counter[str]
    """The tokens of the pairs that are within the limit."""


def _measure(
    pairs: Iterable[Row], count_tokens: Callable[[str], int], max_tokens: int
) -> _Measurements:
    tokens, source_numbers, totals = array("q"), array("q"), Counter[str]()
    with scratch_database() as database:
        groups = _NearDuplicateGroups(DuplicateIndex(database))
        for row in pairs:
            text = row["Source_Code"] + row["IR_Original"]
            if len(text) > _MOST_CHARACTERS_IN_A_TOKEN * max_tokens:
                length = max_tokens + 1  # It cannot fit, and counting its tokens would be slow.
            else:
                length = count_tokens(text) + count_tokens(TO_IR)
            tokens.append(length)
            source_numbers.append(groups.add(row["Source_Code"]))
            if 0 < length <= max_tokens:
                totals[row["language"]] += length
    return _Measurements(tokens, source_numbers, groups.first_members(), totals)


def _pairs(corpus: Corpus) -> Iterator[Row]:
    for split in SPLITS:
        for row in corpus.pairs(split, ["Source_Code", "IR_Original"]):
            if row["Source_Code"] and row["IR_Original"]:
                yield row | {"level": split}


def _write_both_directions(row: Row, tokens: int, file: TextIO) -> None:
    code, ir = row["Source_Code"], row["IR_Original"]
    for text in (code + TO_IR + ir, ir + TO_SOURCE + code):
        line = {"text": text, "language": row["language"], "level": row["level"], "tokens": tokens}
        file.write(json.dumps(line) + "\n")


def _hash_fraction(*key: object) -> float:
    """A number from 0 up to 1 that is spread evenly, and the same for the same key."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:6]) / (1 << 48)


class _NearDuplicateGroups:
    """Numbers distinct sources, and groups the near duplicates, also those linked by others."""

    def __init__(self, index: DuplicateIndex) -> None:
        self._index = index
        self._count = 0
        # Most sources have no duplicate, and take no memory here.
        self._groups = DisjointSet()

    def add(self, text: str) -> int:
        """Return a source's number, which is the same each time that its text is added."""
        number = self._index.number_of(text)
        if number is None:
            number = self._count
            self._count += 1
            for other in self._index.add(number, text, even_if_alike=True):
                self._groups.add(number)
                self._groups.add(other)
                self._groups.merge(number, other)
        return number

    def first_members(self) -> dict[int, int]:
        """Map each source that has a near duplicate to the lowest number in its group."""
        first_members: dict[int, int] = {}
        for group in self._groups.subsets():
            first_members |= dict.fromkeys(group, min(group))
        return first_members


def _token_counter(name: str | None) -> Callable[[str], int]:
    if name is None:
        return lambda text: len(_TOKEN.findall(text))
    try:
        tokenizer_class = tokenizers.Tokenizer
    except ImportError:
        raise UserError(
            "--tokenizer needs `tokenizers`.", "Install llearn's `tokenizers` extra."
        ) from None
    try:
        load = tokenizer_class.from_file if Path(name).exists() else tokenizer_class.from_pretrained
        tokenizer: Any = load(name)
    except Exception as error:  # The library raises nothing more particular.
        raise UserError(
            f"Cannot load the tokenizer {name}: {error}",
            "Name a tokenizer.json or a model on the Hub.",
        ) from None
    # The interface changed in version 1 of `tokenizers`, but transformers still requires 0.x.
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False).ids)
