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
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    """By file: `train` and `validation`."""
    tokens: dict[str, int]
    """By language."""
    too_long: int
    """Pairs over the limit."""
    left_for_balance: int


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
    source, folder, count = Corpus.open(corpus), Path(output), _token_counter(tokenizer)
    check_outputs([source.folder], folder)
    with IRCODER_FOLDER.claim(folder), scratch_database() as database, ExitStack() as stack:
        groups = _Groups(DuplicateIndex(database))
        lengths, numbers, totals = array("q"), array("q"), Counter[str]()
        for row in _pairs(source):
            text = row["Source_Code"] + row["IR_Original"]
            hopeless = len(text) > _MOST_CHARACTERS_IN_A_TOKEN * max_tokens
            lengths.append(max_tokens + 1 if hopeless else count(text) + count(TO_IR))
            numbers.append(groups.add(row["Source_Code"]))
            totals[row["language"]] += lengths[-1] * (lengths[-1] <= max_tokens)
        cap = statistics.median_low((+totals).values()) if balance and +totals else totals.total()
        files = {
            name: stack.enter_context(
                stack.enter_context(replacing(folder / f"{name}.jsonl")).open("w")
            )
            for name in ("train", "validation")
        }
        lines, tokens, thinned = Counter[str](), Counter[str](), 0
        for row, length, number in zip(_pairs(source), lengths, numbers, strict=True):
            if length > max_tokens:
                continue
            if _chance(seed, "balance", number) * totals[row["language"]] >= cap:
                thinned += 1
                continue
            name = (
                "validation"
                if _chance(seed, "split", groups.leader(number)) < validation
                else "train"
            )
            code, ir = row["Source_Code"], row["IR_Original"]
            for text in (code + TO_IR + ir, ir + TO_SOURCE + code):
                line = {
                    "text": text,
                    "language": row["language"],
                    "level": row["level"],
                    "tokens": length,
                }
                files[name].write(json.dumps(line) + "\n")
            lines[name] += 2
            tokens[row["language"]] += 2 * length
    for name in files.keys() - lines.keys():  # `datasets` refuses a folder with an empty split.
        (folder / f"{name}.jsonl").unlink()
    splits = {name: f"{name}.jsonl" for name in files if lines[name]}
    write_card(folder, {"configs": [config_of(folder, "default", splits)]}, _CARD_TEXT)
    too_long = sum(length > max_tokens for length in lengths)
    return IRCoderSummary(
        folder, {name: lines[name] for name in files}, dict(tokens), too_long, thinned
    )


def _pairs(corpus: Corpus) -> Iterator[Row]:
    for split in SPLITS:
        for row in corpus.pairs(split, ["Source_Code", "IR_Original"]):
            if row["Source_Code"] and row["IR_Original"]:
                yield row | {"level": split}


def _chance(*key: object) -> float:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:6]) / (1 << 48)


class _Groups:
    """Sources that are near duplicates, also by way of others, as a union-find."""

    def __init__(self, index: DuplicateIndex) -> None:
        self._index = index
        self._parents = array("q")

    def add(self, text: str) -> int:
        if (number := self._index.number_of(text)) is None:
            number = len(self._parents)
            self._parents.append(number)
            for other in self._index.add(number, text, even_if_alike=True):
                first, second = sorted((self.leader(number), self.leader(other)))
                self._parents[second] = first
        return number

    def leader(self, number: int) -> int:
        while (parent := self._parents[number]) != number:
            self._parents[number] = number = self._parents[parent]
        return number


def _token_counter(name: str | None) -> Callable[[str], int]:
    if name is None:
        return lambda text: len(_TOKEN.findall(text))
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UserError(
            "--tokenizer needs `tokenizers`.", "Install llearn's `tokenizers` extra."
        ) from None
    try:
        tokenizer: Any = (
            Tokenizer.from_file(name) if Path(name).exists() else Tokenizer.from_pretrained(name)
        )
    except Exception as error:  # The library raises nothing more particular.
        raise UserError(
            f"Cannot load the tokenizer {name}: {error}",
            "Name a tokenizer.json or a model on the Hub.",
        ) from None
    # transformers holds tokenizers below version 1, in which the interface changed.
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False).ids)
