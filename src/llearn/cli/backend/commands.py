"""`llearn backend`: the index, and ComBack's data set and tasks."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from llearn.cli import output as out
from llearn.cli.backend import hooks
from llearn.cli.options import IndexFile, JobCount, Json, Model, Output, Seed, jobs_with_progress
from llearn.core import UserError
from llearn.core.store.outputs import check_replaceable

app = App("backend", help="Complete, generate and check the code of LLVM's and GCC's backends.")
for _command in (
    hooks.new,
    hooks.siblings,
    hooks.missing,
    hooks.changes,
    hooks.generate,
    hooks.serve,
):
    app.command(_command)
Exclude = Annotated[list[str] | None, Parameter(help="A target to leave out. It may be repeated.")]


@app.command
def index(
    *sources: Path,
    output: Output,
    exclude: Exclude = None,
    exclude_rows: list[Path] | None = None,
    add: bool = False,
    jobs: JobCount = None,
    as_json: Json = False,
) -> int:
    """Index backends, for every other command.

    Parameters
    ----------
    sources
        An LLVM or GCC tree, its lib/Target or gcc/config, or single backends.
    output
        The index to write. What an earlier one there has read is not read again.
    exclude_rows
        Rows whose functions to leave out, such as the test of existing_targets.
    add
        Keep the targets that the index has.
    """
    from llearn.backend import build_index, read_rows

    keys = ("Target", "File", "Func")
    rows = [row for path in exclude_rows or () for row in read_rows(path, *keys)]
    without = {(row["Target"], row["File"], row["Func"]) for row in rows}
    with jobs_with_progress(jobs) as work:
        summary = build_index(
            sources, output, work, exclude=exclude or (), without=without, add=add
        )
    out.note_failures(summary.failures)
    if as_json:
        out.say_json(summary)
    elif summary.functions:
        targets = out.counted(len(summary.targets), "target")
        out.say(f"{output}: {out.counted(summary.functions, 'function')} of {targets}")
    return 0 if summary.functions else 1


@app.command
def dataset(
    *sources: Path,
    output: Output,
    test: list[str] | None = None,
    types: Annotated[list[str] | None, Parameter(name="--type")] = None,
    seed: Seed = 0,
    jobs: JobCount = None,
    as_json: Json = False,
) -> int:
    """Turn backends into ComBack's rows and splits.

    Parameters
    ----------
    sources
        An LLVM or GCC tree, its lib/Target or gcc/config, or single backends.
    output
        The folder to write.
    test
        A target to hold out as new. It may be repeated. By default RISCV, ARC and NVPTX.
    types
        A target's Target_Clf, as in Toy=GPU. It may be repeated.
    """
    from llearn.backend import build_dataset

    if wrong := [each for each in types or () if "=" not in each]:
        raise UserError(f"--type {wrong[0]} names no type.", "Write it as in --type Toy=GPU.")
    kinds = dict(each.split("=", 1) for each in types or ())
    with jobs_with_progress(jobs) as work:
        summary = build_dataset(sources, output, work, test=test or (), types=kinds, seed=seed)
    out.note_failures(summary.failures, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        splits = ("train", "validation", "test")
        rows = [
            (name, *(f"{own.get(s, 0):,}" for s in splits)) for name, own in summary.rows.items()
        ]
        out.say_table([("configuration", *splits), *rows], "<>>>")
    return 0 if summary.functions else 1


@app.command
def predict(
    rows: Path,
    /,
    *,
    index: IndexFile,
    output: Output,
    context: list[Path] | None = None,
    model: Model = None,
    jobs: JobCount = None,
    as_json: Json = False,
) -> int:
    """Answer ComBack's rows, of any of the three tasks.

    Parameters
    ----------
    rows
        JSON Lines.
    output
        The predictions to write, one for each row.
    context
        The rows' sources. With them, a completion also sees its file up to the cut.
    """
    from llearn.backend import Index, predict_rows, read_rows
    from llearn.backend.comback.rows import lines_of, write_lines

    check_replaceable(output, "file of predictions", b'"prediction"')
    questions, loaded = read_rows(rows), Index.load(index)
    if seen := {row["Target"] for row in questions} & {target.name for target in loaded.targets}:
        out.note(f"The index holds {', '.join(sorted(seen))}, and so perhaps the rows' answers.")
    with jobs_with_progress(jobs) as work:
        write_lines(
            output,
            lines_of(predict_rows(questions, loaded, work, context=context or (), model=model)),
        )
    setting = "file context" if context else "row only"
    if as_json:
        out.say_json({"output": output, "rows": len(questions), "setting": setting})
    else:
        out.say(f"{output}: {out.counted(len(questions), 'prediction')}, {setting}")
    return 0


@app.command(name="eval")
def evaluate(rows: Path, predictions: Path, /, *, seed: Seed = 0, as_json: Json = False) -> int:
    """Score any model's predictions for each target, with 95% intervals.

    Parameters
    ----------
    rows
        JSON Lines with ground_truth.
    predictions
        JSON Lines with Idx and prediction.
    """
    from llearn.backend import read_rows, score_predictions

    answers = read_rows(predictions, "prediction")
    scores = score_predictions(read_rows(rows, "Target", "ground_truth"), answers, seed)
    settings = sorted({str(answer.get("setting", "row only")) for answer in answers})
    if as_json:
        out.say_json({"setting": " and ".join(settings), "scores": scores})
        return 0
    table: list[tuple[str, ...]] = [
        ("task", "target", "rows", "exact match", "edit similarity", "BLEU-4")
    ]
    for s in scores:
        figures = (
            f"{f.value:.1f} ({f.low:.1f} to {f.high:.1f})"
            for f in (s.exact_match, s.edit_similarity, s.bleu4)
        )
        table.append((s.task, f"{s.compiler} {s.target}", f"{s.rows:,}", *figures))
    out.say_table(table, "<<>>>>")
    out.say(f"Setting: {' and '.join(settings)}.")
    return 0


@app.command
def train(
    *sources: Path,
    output: Output,
    exclude: Exclude = None,
    minutes: float = 55,
    seed: Seed = 0,
    jobs: JobCount = None,
    as_json: Json = False,
) -> int:
    """Train a completion model, in place of the one that ships. It needs the `train` extra.

    Parameters
    ----------
    sources
        LLVM's tree, GCC's, or both.
    output
        The model to write, for --model.
    minutes
        The language model's processor time.
    """
    try:
        from llearn.backend.completion.training import train_model
    except ImportError:
        raise UserError("Training needs PyTorch.", "Install llearn's `train` extra.") from None
    with jobs_with_progress(jobs) as work:
        model = train_model(
            sources, output, work, exclude=exclude or (), minutes=minutes, seed=seed
        )
    out.say_json({"output": output, **model.provenance}) if as_json else out.say(str(output))
    return 0
