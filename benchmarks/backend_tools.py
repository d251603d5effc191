"""Measure the tools for real code, on targets that the index does not hold.

    python benchmarks/backend_tools.py missing|generate|editor|new INDEX TARGET_DIR...

Prints a line of figures for each target, and then their means.
"""

import random
import sys
import time
from collections import Counter

import numpy as np
from timing import LLEARN, cost_of

from llearn.backend import Backend, Editor, Index, checker_for, generate_hook, missing_hooks
from llearn.backend.comback.bleu import bleu
from llearn.backend.comback.rows import LEAST_GIVEN, MOST_GIVEN
from llearn.backend.source.lexer import lex
from llearn.backend.source.masking import masker_for, statement_ends
from llearn.backend.source.outline import outline
from llearn.backend.source.reading import ParsedFiles
from llearn.core import UserError, find_toolchain
from llearn.core.process.run import scratch_folder

HOOKS, STATEMENTS = 40, 700


def without_method(backend, owners, name):
    """A copy of a backend in which some classes neither declare nor define a method."""
    files = dict(backend.parsed.files)
    for path, file in files.items():
        source, text = file.source, file.source.text
        deleted = [f for f in file.functions if f.name == name and f.owner in owners]
        for function in reversed(deleted):
            text = text[: source.starts[function.first]] + text[source.end(function.stop - 1) :]
        if deleted:
            files[path] = outline(lex(text))
    return Backend(backend.target, ParsedFiles(files), backend.index)


def measure_missing(backend):
    """Delete in turn each hook that most targets have, and see whether `missing` ranks it high."""
    siblings = [backend.index.implemented("LLVM")[name] for name in backend.siblings]
    users = Counter(pair for implemented in siblings for pair in implemented)
    hits = []
    for role, hook in sorted(backend.implemented):
        if hook and users[role, hook] > len(siblings) / 2:
            owners = {owner for owner in backend.roles if backend.roles[owner] == role}
            lacking = without_method(backend, owners, hook.partition("::")[2])
            hits.append(hook in [missing.hook for missing in missing_hooks(lacking)[:5]])
    return {"hooks deleted": len(hits), "% in the top five": 100 * np.mean(hits)}


def measure_generate(backend):
    """Generate hooks that both the target and some sibling have, and compare with the target's."""
    functions = backend.parsed.functions("LLVM", backend.target.name, backend.catalogue)
    truths = list({function.hook: function for function in functions if function.hook}.values())
    random.Random(0).shuffle(truths)
    results = []
    with checker_for(backend, find_toolchain()) as checker:
        for truth in truths:
            try:
                generated = generate_hook(f"{truth.owner}::{truth.name}", backend, checker)
            except UserError as error:
                if "No other target" not in error.cause:
                    raise
                continue
            results.append(compare(generated, truth.tokens()))
            if len(results) == HOOKS:
                break
    return {"hooks": len(results)} | means_of(results)


def compare(generated, truth):
    tokens = lex(generated.code).tokens
    body_at, true_body_at = tokens.index("{"), truth.index("{")
    is_whole = generated.compiles and not generated.left_out
    return {
        "% that compile": 100 if generated.compiles else 0,
        "% that compile with nothing left out": 100 if is_whole else 0,
        "BLEU-4": 100 * bleu(tokens, truth),
        "BLEU-4 of bodies": 100 * bleu(tokens[body_at:], truth[true_body_at:]),
        "BLEU-4 with empty bodies": 100 * bleu([*tokens[:body_at], "{", "}"], truth),
    }


def cut_statements(backend):
    """Cut random statements as ComBack does.

    Yields the file's path, its text before the cut, the rest of the statement without spaces, and
    the text after the cursor, from which the rest of the function is removed.
    """
    rng, masker = random.Random(0), masker_for(backend.target.name)
    files = backend.parsed.files
    functions = [(path, function) for path in files for function in files[path].definitions]
    for path, function in rng.choices(functions, k=STATEMENTS):
        source = files[path].source
        # As in ComBack's rows, a constant such as `ISD::ADD` counts as one token.
        _, tokens = masker.mask(source.tokens[function.first : function.stop])
        ends = [0, *statement_ends(tokens)]
        statement = rng.randrange(1, len(ends))
        start, stop = ends[statement - 1], ends[statement]
        cut = start + int((stop - start) * rng.uniform(LEAST_GIVEN, MOST_GIVEN))
        cursor = source.starts[function.first + len(lex(" ".join(tokens[:cut])).tokens)]
        after = "\n}\n" + source.text[source.end(function.stop - 1) :]
        yield backend.target.folder / path, source.text[:cursor], "".join(tokens[cut:stop]), after


def measure_editor(backend):
    """See how often the editor offers to finish a statement, and how often it is right."""
    editor, are_right, seconds = Editor(backend.index), [], []
    editor.warm_up()
    for path, before, rest, after in cut_statements(backend):
        start = time.perf_counter()
        suggestion = editor.complete(path, before, after)
        seconds.append(time.perf_counter() - start)
        if suggestion:
            are_right.append("".join(lex(suggestion.text[suggestion.replaces :]).tokens) == rest)
    return {
        "% offered": 100 * len(are_right) / len(seconds),
        "% of offers right": 100 * np.mean(are_right),
        "ms at the 95th percentile": 1000 * np.quantile(seconds, 0.95),
    }


def measure_new(backend):
    """Time a fork of the target, with its build and its smoke test."""
    with scratch_folder() as scratch:
        parent = backend.target.folder
        cost = cost_of([LLEARN, "backend", "new", "Toy", "--from", parent, "-o", scratch])
    return {"seconds": cost.seconds, "MB": cost.megabytes}


def means_of(results):
    return {name: np.mean([result[name] for result in results]) for name in results[0]}


def show(title, figures):
    text = "; ".join(f"{name} {round(value, 1):g}" for name, value in figures.items())
    print(f"{title}: {text}", flush=True)


MEASURES = {
    "missing": measure_missing,
    "generate": measure_generate,
    "editor": measure_editor,
    "new": measure_new,
}


def main(tool, index_file, *folders):
    index, results = Index.load(index_file), []
    for folder in folders:
        backend = Backend.open(folder, index)
        results.append(MEASURES[tool](backend))
        show(backend.target.name, results[-1])
    show("mean", means_of(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
