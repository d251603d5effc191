"""Score ComBack's three tasks on targets that neither the index nor the model has seen.

    python benchmarks/comback.py TREE [SAMPLE_ROWS...]

TREE is LLVM's or GCC's. Any files of rows that are named are answered from the same index.
"""

import sys
import time
from pathlib import Path

import numpy as np
from timing import LLEARN, cost_of

from llearn.backend import Index, predict_rows, read_rows, score_predictions
from llearn.backend.comback.dataset import read_functions
from llearn.backend.comback.rows import TASKS, row_for
from llearn.backend.source.targets import find_targets, normalised_name
from llearn.core import Jobs
from llearn.core.process.run import scratch_folder

HELD_OUT = ("riscv", "arc", "nvptx")
ROWS_PER_TARGET = 1000
MOST_WINDOWS_PER_FUNCTION = 6


def draw_rows(functions, task):
    """Draw one target's rows. If it is small, its functions give several windows each."""
    rows = []
    for seed in range(1 if task == "generation" else MOST_WINDOWS_PER_FUNCTION):
        attempts = (row_for(f, f.tokens(), task, "CPU", 0, seed) for f in functions)
        drawn = [row for row in attempts if row]
        rows += [drawn[n] for n in np.random.default_rng(seed).permutation(len(drawn))]
    return rows[:ROWS_PER_TARGET]


def report(title, rows, index, context=()):
    """Answer rows on one core, and print the latency and the scores."""
    rows = [row | {"Idx": number} for number, row in enumerate(rows)]
    answers, seconds = [], []
    start = time.perf_counter()
    for answer in predict_rows(rows, index, Jobs(1), context=context):
        answers.append(answer)
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    print(f"{title}: {1000 * np.quantile(seconds, 0.95):.0f} ms at the 95th percentile")
    for score in score_predictions(rows, answers):
        print(
            f"  {score.target}, {score.rows} rows: exact {score.exact_match},"
            f" edit {score.edit_similarity}, BLEU-4 {score.bleu4}",
            flush=True,
        )


def time_indexing(title, *arguments):
    cost = cost_of([LLEARN, "backend", "index", *arguments])
    print(f"{title}: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")


def main(tree, *samples):
    held_out = [t for t in find_targets([tree]) if normalised_name(t.name) in HELD_OUT]
    if not held_out:
        sys.exit(f"{tree} has none of the targets {', '.join(HELD_OUT)}")
    with scratch_folder() as scratch:
        path = scratch / "index"
        time_indexing("index", tree, "-o", path, *(f"--exclude={t.name}" for t in held_out))
        start = time.perf_counter()
        index = Index.load(path)
        index.completer().complete(["return"])
        print(f"load and a first completion: {time.perf_counter() - start:.2f} s")
        # This replaces the file, so the index that is open still lacks the target.
        time_indexing("adding one target", held_out[-1].folder, "-o", path, "--add")
    for sample in samples:
        report(Path(sample).name, read_rows(sample), index)
    functions = list(read_functions(held_out, []))
    for task in TASKS:
        rows = []
        for target in held_out:
            rows += draw_rows([f for f in functions if f.target == target.name], task)
        report(task, rows, index)
        if task != "generation":
            report(f"{task}, with file context", rows, index, [tree])


if __name__ == "__main__":
    main(*sys.argv[1:])
