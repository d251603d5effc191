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

from llearn.backend.comback.masks import masker_for
from llearn.backend.comback.rows import TASKS, Task, lines_of, row_for, write_lines
from llearn.backend.source.reading import Function, compiler_of, read_compiler, read_target
from llearn.backend.source.targets import TARGET_TYPES, Target, find_targets, key_of, named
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
    target: str
    lot: float
    """From 0 to 1, and the same for functions that are the same once masked."""
    identities: tuple[object, ...]
    line: str


@dataclass
class DatasetSummary:
    """What a data set holds."""

    folder: Path
    targets: list[str]
    functions: int = 0
    rows: dict[str, dict[str, int]] = field(default_factory=dict)
    """By configuration and split."""
    failures: list[Failure] = field(default_factory=list)


def read_functions(
    targets: Sequence[Target], failures: list[Failure], jobs: Jobs = ALL_CORES
) -> Iterator[Function]:
    """Each compiler's own functions, and then those of its targets."""
    done = 0
    for compiler in dict.fromkeys(target.compiler for target in targets):
        catalogue, own = read_compiler(compiler_of(compiler, targets))
        yield from own
        for target in (target for target in targets if target.compiler == compiler):
            reading = read_target(target)
            failures += reading.failures
            yield from reading.functions(compiler, target.name, catalogue)
            jobs.progress("read", done := done + 1, len(targets))


def build_dataset(
    sources: Sequence[str | Path],
    output: str | Path,
    jobs: Jobs = ALL_CORES,
    *,
    test: Collection[str] = (),
    types: Mapping[str, str] | None = None,
    seed: int = 0,
) -> DatasetSummary:
    """Turn the backends under some folders into rows. `test` names the new targets.

    `types` gives some targets another `Target_Clf` than TARGET_TYPES does.
    """
    targets = find_targets(sources)
    check_outputs([target.folder for target in targets], Path(output))
    new = [t.name for name in test for t in named(name, targets)]
    new = new or [t.name for key in _NEW_TARGETS for t in targets if key_of(t.name) == key]
    kinds = {t.name: TARGET_TYPES.get(key_of(t.name), "CPU") for t in targets}
    kinds |= {t.name: kind for name, kind in (types or {}).items() for t in named(name, targets)}
    summary = DatasetSummary(folder := Path(output), [target.name for target in targets])
    entries: dict[Task, list[_Entry]] = {task: [] for task in TASKS}

    def whole_functions() -> Iterator[dict[str, object]]:
        for function in (f for f in read_functions(targets, summary.failures, jobs) if f.target):
            summary.functions += 1
            tokens = function.tokens()
            for task, own in entries.items():
                own += _entries(function, tokens, task, kinds[function.target], len(own), seed)
            values = [function.target, *masker_for(function.target).values_of(tokens)]
            kept = {k: v for k, v in function._asdict().items() if k not in ("text", "literals")}
            yield kept | {"tokens": tokens, "values": values}

    with _FOLDER.claim(folder):
        write_lines(folder / "functions.jsonl", lines_of(whole_functions()))
        for splitting, split_of in _splittings(new, kinds).items():
            for task, own in entries.items():
                counts = _write_splits(folder / splitting / task, own, split_of)
                summary.rows |= {f"{splitting}.{task}": counts} if counts else {}
        write_failures(summary.failures, folder / "failures.parquet")
        _write_card(summary)
    return summary


def _entries(
    function: Function, tokens: list[str], task: Task, kind: str, number: int, seed: int
) -> list[_Entry]:
    if not (row := row_for(function, tokens, task, kind, number, seed)):
        return []
    digest = hashlib.sha256(" ".join([str(seed), *function.masked]).encode()).digest()
    window = " ".join([*row.get("Template_token", ()), *row["ground_truth"]])
    identities = digest, hashlib.sha256(window.encode()).digest()
    return [_Entry(function.target, digest[0] / 256, identities, json.dumps(row) + "\n")]


def _splittings(new: list[str], kinds: dict[str, str]) -> dict[str, Callable[[_Entry], str]]:
    """For each way to split, which split a row goes to, if any."""

    def existing(entry: _Entry) -> str:
        return "train" if entry.lot < 0.8 else "validation" if entry.lot < 0.9 else "test"

    def held_out(entry: _Entry, is_test: bool) -> str:
        return "test" if is_test else "train" if entry.lot < 0.85 else "validation"

    def expansion(entry: _Entry) -> str:
        """The first new target is the one that is added, and the others are the test."""
        if entry.target not in new:
            return ""
        is_added = key_of(entry.target) == key_of(new[0])
        return held_out(entry, not is_added) if len(set(map(key_of, new))) > 1 else existing(entry)

    return {
        "existing_targets": existing,
        "new_targets": lambda entry: held_out(entry, entry.target in new),
        "new_target_types": lambda entry: held_out(entry, kinds[entry.target] != "CPU"),
        "iterative_expansion": expansion,
    }


def _write_splits(
    folder: Path, entries: list[_Entry], split_of: Callable[[_Entry], str]
) -> dict[str, int]:
    """A function or a row that two splits would share stays in the test, or else in validation."""
    by_split = defaultdict(list)
    for entry in entries:
        by_split[split_of(entry)].append(entry)
    taken, counts = set[object](), {}
    for split in _SPLITS:
        own = [entry for entry in by_split[split] if taken.isdisjoint(entry.identities)]
        taken.update(identity for entry in own for identity in entry.identities)
        if own:
            write_lines(folder / f"{split}.jsonl", (entry.line for entry in own))
            counts[split] = len(own)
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
