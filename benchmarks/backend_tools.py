"""Judge the tools for real code on targets that the index does not hold.

python benchmarks/backend_tools.py missing|generate|editor|new INDEX TARGET_DIR...
"""

import random
import sys
import time
from collections import Counter

import numpy as np
from timing import LLEARN, cost_of

from llearn.backend import Backend, Editor, Index, checker_for, generate_hook, missing_hooks
from llearn.backend.comback.bleu import bleu
from llearn.backend.comback.masks import masker_for, statement_ends
from llearn.backend.comback.rows import LEAST_GIVEN, MOST_GIVEN
from llearn.backend.source.lexer import lex
from llearn.backend.source.outline import outline
from llearn.backend.source.reading import Reading
from llearn.core import UserError, find_toolchain
from llearn.core.process.run import scratch_folder

HOOKS, STATEMENTS = 40, 700


def deleted(backend: Backend, owners: set[str], name: str) -> Backend:
    """The backend without a method's declarations and definitions."""
    files = dict(backend.reading.files)
    for path, file in files.items():
        text = file.source.text
        if gone := [f for f in file.functions if f.name == name and f.owner in owners]:
            for f in reversed(gone):
                text = text[: file.source.starts[f.first]] + text[file.source.end(f.stop - 1) :]
            files[path] = outline(lex(text))
    return Backend(backend.target, Reading(files), backend.index)


def without_usual_hooks(backend: Backend):
    others = [backend.index.implemented("LLVM")[name] for name in backend.siblings]
    counts = Counter(key for own in others for key in own)
    for role, hook in sorted(backend.implemented):
        if hook and counts[role, hook] > len(others) / 2:
            owners = {owner for owner, own in backend.roles.items() if own == role}
            yield hook, deleted(backend, owners, hook.partition("::")[2])


def missing(backend: Backend) -> list[float]:
    found = [
        hook in [m.hook for m in missing_hooks(lacking)[:5]]
        for hook, lacking in without_usual_hooks(backend)
    ]
    print(f"{backend.target.name}: {np.mean(found):.1%} of {len(found)} in the top five")
    return [np.mean(found)]


def generate(backend: Backend) -> list[float]:
    """On hooks that the target has, so that there is a truth, and that some sibling has too."""
    functions = backend.reading.functions("LLVM", backend.target.name, backend.catalogue)
    written = list({f.hook: f for f in functions if f.hook}.values())
    random.Random(0).shuffle(written)
    results = []
    with checker_for(backend, find_toolchain()) as checker:
        for truth in written:
            try:
                made = generate_hook(f"{truth.owner}::{truth.name}", backend, checker)
            except UserError as error:
                if "No other target" not in error.cause:
                    raise
                continue
            ours, theirs = lex(made.code).tokens, truth.tokens()
            bodies = (tokens[tokens.index("{") :] for tokens in (ours, theirs))
            empty = [*ours[: ours.index("{") + 1], "}"]
            whole = made.compiles and not made.left_out
            results.append(
                [made.compiles, whole, bleu(ours, theirs), bleu(*bodies), bleu(empty, theirs)]
            )
            if len(results) == HOOKS:
                break
    means = 100 * np.mean(results, axis=0)
    text = "{:.0f}% compile, {:.0f}% with nothing left out; BLEU-4 {:.1f}, of bodies {:.1f}, with empty bodies {:.1f}"
    print(f"{backend.target.name}: of {len(results)}, {text.format(*means)}")
    return list(means)


def cuts(backend: Backend):
    """A statement of each function, cut as ComBack cuts them: the text before, the rest, and
    the file after the function."""
    chance, masker = random.Random(0), masker_for(backend.target.name)
    functions = [
        (p, file, f)
        for p, file in backend.reading.files.items()
        for f in file.functions
        if f.defined
    ]
    for path, file, f in chance.choices(functions, k=STATEMENTS):
        plain = masker.mask(file.source.tokens[f.first : f.stop])[1]
        ends = [0, *statement_ends(plain)]
        last = chance.randrange(1, len(ends))
        cut = ends[last - 1] + int(
            (ends[last] - ends[last - 1]) * chance.uniform(LEAST_GIVEN, MOST_GIVEN)
        )
        at = f.first + len(lex(" ".join(plain[:cut])).tokens)
        yield (
            backend.target.folder / path,
            file.source.text[: file.source.starts[at]],
            "".join(plain[cut : ends[last]]),
            "\n}\n" + file.source.text[file.source.end(f.stop - 1) :],
        )


def editor(backend: Backend) -> list[float]:
    served, right, seconds = Editor(backend.index), [], []
    served.warm_up()
    for path, before, rest, after in cuts(backend):
        start = time.perf_counter()
        found = served.complete(path, before, after)
        seconds.append(time.perf_counter() - start)
        if found:
            right.append("".join(lex(found.text[found.replaces :]).tokens) == rest)
    figures = [
        100 * len(right) / len(seconds),
        100 * np.mean(right),
        1000 * np.quantile(seconds, 0.95),
    ]
    print(
        "{}: offered for {:.1f}%, {:.1f}% right, {:.0f} ms at the 95th percentile".format(
            backend.target.name, *figures
        )
    )
    return figures


def new(backend: Backend) -> list[float]:
    with scratch_folder() as scratch:
        cost = cost_of(
            [LLEARN, "backend", "new", "Toy", "--from", backend.target.folder, "-o", scratch]
        )
    print(backend.target.name, cost)
    return [cost.seconds]


if __name__ == "__main__":
    index = Index.load(sys.argv[2])
    figures = [globals()[sys.argv[1]](Backend.open(folder, index)) for folder in sys.argv[3:]]
    print("mean:", np.mean(figures, axis=0).round(3))
