"""Write ComBack's data set from some backends: four ways to split, and three tasks in each.

A split is `SPLITTING/TASK/{train,validation,test}.jsonl`. `functions.jsonl` has every function
whole, and the card names a `datasets` configuration for each, such as `new_targets.generation`.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llearn.backend.comback.rows import TASKS, Row, TaskName, lines_of, row_for, write_lines
from llearn.backend.source.masking import masker_for
from llearn.backend.source.reading import (
    FunctionDefinition,
    compiler_tree,
    read_compiler,
    read_target,
)
from llearn.backend.source.targets import (
    TARGET_TYPES,
    Target,
    find_targets,
    normalised_name,
    targets_named,
)
from llearn.core import Failure, Jobs
from llearn.core.jobs import ALL_CORES
from llearn.core.store.card import config_of, write_card
from llearn.core.store.failures import write_failures
from llearn.core.store.files import FolderKind
from llearn.core.store.outputs import check_outputs

_FOLDER = FolderKind("backend data set", 1)
_NEW_TARGETS = ("riscv", "arc", "nvptx")
_SPLITS = ("test", "validation", "train")
_CARD = """\
# Compiler backends

Functions of {targets}, as rows of the three tasks of ComBack (Zhong et al., NeurIPS 2024).
The code keeps the licence of the sources that it came from.
"""


class _Entry(NamedTuple):
    """A row that has yet to be assigned to splits."""

    target: str
    draw: float
    """A pseudo-random number from 0 to 1, equal for functions that are equal once masked."""
    hashes: tuple[bytes, bytes]
    """The hashes of the masked function and of the row's text. No two splits may share either."""
    line: str


@dataclass
class DatasetSummary:
    """What `build_dataset` read and wrote."""

    folder: Path
    targets: list[str]
    functions: int = 0
    rows: dict[str, dict[str, int]] = field(default_factory=dict)
    """The number of rows, by configuration and split."""
    failures: list[Failure] = field(default_factory=list)


def read_functions(
    targets: Sequence[Target], failures: list[Failure], jobs: Jobs = ALL_CORES
) -> Iterator[FunctionDefinition]:
    """Yield each compiler's own functions and then its targets'. Bad files go into `failures`."""
    done = 0
    for compiler in dict.fromkeys(target.compiler for target in targets):
        catalogue, compiler_functions = read_compiler(compiler_tree(compiler, targets))
        yield from compiler_functions
        for target in (target for target in targets if target.compiler == compiler):
            parsed = read_target(target)
            failures += parsed.failures
            yield from parsed.functions(compiler, target.name, catalogue)
            done += 1
            jobs.progress("read", done, len(targets))


def build_dataset(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    test: Collection[str] = (),
    types: Mapping[str, str] | None = None,
    seed: int = 0,
) -> DatasetSummary:
    """Turn the backends under some folders into rows, and write every split of them.

    `test` names the targets to hold out as new. `types` overrides some targets' `Target_Clf`.
    """
    targets, folder = find_targets(sources), Path(output)
    check_outputs([target.folder for target in targets], folder)
    new_targets, target_types = _new_targets(targets, test), _target_types(targets, types or {})
    summary = DatasetSummary(folder, [target.name for target in targets])
    entries: dict[TaskName, list[_Entry]] = {task: [] for task in TASKS}

    def read_and_make_rows() -> Iterator[Row]:
        """Yield the lines of functions.jsonl, filling `entries` on the way to read only once."""
        for function in read_functions(targets, summary.failures, jobs):
            if not function.target:
                continue
            summary.functions += 1
            tokens, target_type = function.tokens(), target_types[function.target]
            for task in TASKS:
                if row := row_for(function, tokens, task, target_type, len(entries[task]), seed):
                    entries[task].append(_entry_for(function, row, seed))
            yield _whole_function(function, tokens)

    with _FOLDER.claim(folder):
        write_lines(folder / "functions.jsonl", lines_of(read_and_make_rows()))
        for splitting, split_of in _splittings(new_targets, target_types).items():
            for task in TASKS:
                if counts := _write_splits(folder / splitting / task, entries[task], split_of):
                    summary.rows[f"{splitting}.{task}"] = counts
        write_failures(summary.failures, folder / "failures.parquet")
        _write_card(summary)
    return summary


def _new_targets(targets: list[Target], names: Collection[str]) -> list[str]:
    """The targets that are named or, if none is, those that ComBack holds out."""
    if names:
        return [target.name for name in names for target in targets_named(name, targets)]
    return [t.name for name in _NEW_TARGETS for t in targets if normalised_name(t.name) == name]


def _target_types(targets: list[Target], overrides: Mapping[str, str]) -> dict[str, str]:
    types = {t.name: TARGET_TYPES.get(normalised_name(t.name), "CPU") for t in targets}
    for name, target_type in overrides.items():
        types |= {target.name: target_type for target in targets_named(name, targets)}
    return types


def _whole_function(function: FunctionDefinition, tokens: list[str]) -> Row:
    row = function._asdict()
    del row["text"], row["literals"]
    values = [function.target, *masker_for(function.target).values_of(tokens)]
    return row | {"tokens": tokens, "values": values}


def _entry_for(function: FunctionDefinition, row: Row, seed: int) -> _Entry:
    function_hash = hashlib.sha256(" ".join([str(seed), *function.masked]).encode()).digest()
    row_text = " ".join([*row.get("Template_token", ()), *row["ground_truth"]])
    hashes = function_hash, hashlib.sha256(row_text.encode()).digest()
    return _Entry(function.target, function_hash[0] / 256, hashes, json.dumps(row) + "\n")


def _splittings(
    new_targets: list[str], target_types: dict[str, str]
) -> dict[str, Callable[[_Entry], str]]:
    """For each splitting, a function that gives a row's split, or "" to leave the row out."""
    new_names = [normalised_name(name) for name in new_targets]

    def at_random(entry: _Entry) -> str:
        if entry.draw < 0.8:
            return "train"
        return "validation" if entry.draw < 0.9 else "test"

    def held_out(entry: _Entry, is_test: bool) -> str:
        if is_test:
            return "test"
        return "train" if entry.draw < 0.85 else "validation"

    def expansion(entry: _Entry) -> str:
        """The first new target is the one that is added, and the others are the test."""
        if entry.target not in new_targets:
            return ""
        if len(set(new_names)) == 1:
            return at_random(entry)
        return held_out(entry, normalised_name(entry.target) != new_names[0])

    return {
        "existing_targets": at_random,
        "new_targets": lambda entry: held_out(entry, entry.target in new_targets),
        "new_target_types": lambda entry: held_out(entry, target_types[entry.target] != "CPU"),
        "iterative_expansion": expansion,
    }


def _write_splits(
    folder: Path, entries: list[_Entry], split_of: Callable[[_Entry], str]
) -> dict[str, int]:
    """Write a file for each split that has rows, and give their counts.

    A function or a row that two splits would share stays only in the test, or else in validation.
    """
    by_split = defaultdict(list)
    for entry in entries:
        by_split[split_of(entry)].append(entry)
    taken, counts = set[bytes](), {}
    for split in _SPLITS:
        kept = [entry for entry in by_split[split] if taken.isdisjoint(entry.hashes)]
        taken.update(digest for entry in kept for digest in entry.hashes)
        if kept:
            write_lines(folder / f"{split}.jsonl", (entry.line for entry in kept))
            counts[split] = len(kept)
        else:
            (folder / f"{split}.jsonl").unlink(missing_ok=True)
    return dict(reversed(counts.items()))


def _write_card(summary: DatasetSummary) -> None:
    configs = [
        config_of(summary.folder, name, {s: f"{name.replace('.', '/')}/{s}.jsonl" for s in splits})
        for name, splits in summary.rows.items()
    ]
    configs.append(config_of(summary.folder, "functions", {"train": "functions.jsonl"}))
    configs[0]["default"] = True
    write_card(
        summary.folder, {"configs": configs}, _CARD.format(targets=", ".join(summary.targets))
    )
