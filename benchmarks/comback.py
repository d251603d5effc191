"""ComBack's three tasks, on targets that neither the index nor the model has seen.

    python benchmarks/comback.py TREE [SAMPLE_ROWS...]

TREE is LLVM's or GCC's. Rows that are named are answered from the same index.
"""

import sys
import time
from pathlib import Path

import numpy as np
from timing import LLEARN, cost_of

from llearn.backend import Index, predict_rows, read_rows, score_predictions
from llearn.backend.comback.dataset import read_functions
from llearn.backend.comback.rows import TASKS, row_for
from llearn.backend.source.targets import find_targets, key_of
from llearn.core import Jobs
from llearn.core.process.run import scratch_folder

HELD_OUT, ROWS, MOST_DRAWS = ("riscv", "arc", "nvptx"), 1000, 6


def rows_of(functions, task):
    """A thousand rows. A small target's functions give several each, with other windows."""
    rows = []
    for seed in range(1 if task == "generation" else MOST_DRAWS):
        made = (row_for(f, f.tokens(), task, "CPU", 0, seed) for f in functions)
        drawn = [row for row in made if row]
        rows += [drawn[n] for n in np.random.default_rng(seed).permutation(len(drawn))]
    return rows[:ROWS]


def judge(title, rows, index, context=()):
    rows, answers, seconds = [row | {"Idx": n} for n, row in enumerate(rows)], [], []
    start = time.perf_counter()
    for answer in predict_rows(rows, index, Jobs(1), context=context):
        answers.append(answer)
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    print(f"{title}: {1000 * np.quantile(seconds, 0.95):.0f} ms at the 95th percentile")
    for s in score_predictions(rows, answers):
        figures = (
            f"{f.value:.1f} ({f.low:.1f} to {f.high:.1f})"
            for f in (s.exact_match, s.edit_similarity, s.bleu4)
        )
        print(f"  {s.target}, {s.rows} rows: exact, edit, BLEU-4:", *figures, flush=True)


def main(tree, *samples):
    targets = [t for t in find_targets([tree]) if key_of(t.name) in HELD_OUT]
    with scratch_folder() as scratch:
        command = [LLEARN, "backend", "index", "-o", scratch / "index"]
        print("index:", cost_of([*command, tree, *(f"--exclude={t.name}" for t in targets)]))
        start = time.perf_counter()
        index = Index.load(scratch / "index")
        index.completer().complete(["return"])
        print(f"load and a first completion: {time.perf_counter() - start:.2f} s")
        print("adding one target:", cost_of([*command, targets[-1].folder, "--add"]))
    for path in samples:
        judge(Path(path).name, read_rows(path), index)
    functions = list(read_functions(targets, []))
    for task in TASKS:
        rows = [
            r for t in targets for r in rows_of([f for f in functions if f.target == t.name], task)
        ]
        judge(task, rows, index)
        if task != "generation":
            judge(f"{task}, with file context", rows, index, [tree])


if __name__ == "__main__":
    main(*sys.argv[1:])
