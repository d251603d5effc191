"""`llearn backend`: the index, and ComBack's data set and tasks."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from llearn.cli import output as out
from llearn.cli.backend import hooks
from llearn.cli.options import IndexFile, JobCount, Json, Model, Output, Seed, jobs_with_progress
from llearn.core import UserError
from llearn.core.store.outputs import check_replaceable
lazy from llearn.backend.comback.dataset import build_dataset
lazy from llearn.backend.comback.predict import indexed_targets_of, predict_rows
lazy from llearn.backend.comback.rows import (
    FILE_CONTEXT,
    ROW_ONLY,
    functions_in,
    lines_of,
    read_rows,
    write_lines,
)
lazy from llearn.backend.comback.scores import score_predictions, setting_of
lazy from llearn.backend.completion.training import train_model
lazy from llearn.backend.index.file import Index
lazy from llearn.backend.index.indexing import build_index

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
        The index to write. If one is there already, its unchanged targets are reused.
    exclude_rows
        A file of rows whose functions to leave out, such as the test split of existing_targets.
    add
        Keep the targets that the index already has.
    """
    without = functions_in(exclude_rows or ())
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
    target_types = dict(map(_target_and_type, types or ()))
    with jobs_with_progress(jobs) as work:
        summary = build_dataset(
            sources, output, work, test=test or (), types=target_types, seed=seed
        )
    out.note_failures(summary.failures, output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        splits = ("train", "validation", "test")
        rows = [
            (name, *(f"{counts.get(split, 0):,}" for split in splits))
            for name, counts in summary.rows.items()
        ]
        out.say_table([("configuration", *splits), *rows], "<>>>")
    return 0 if summary.functions else 1


def _target_and_type(option: str) -> tuple[str, str]:
    target, equals, target_type = option.partition("=")
    if not equals:
        raise UserError(f"--type {option} names no type.", "Write it as in --type Toy=GPU.")
    return target, target_type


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
        The rows to answer, as JSON Lines.
    output
        The predictions to write, one for each row.
    context
        The sources that the rows came from, so that a completion also sees its file so far.
    """
    check_replaceable(output, "file of predictions", b'"prediction"')
    questions, loaded = read_rows(rows), Index.load(index)
    if indexed := indexed_targets_of(questions, loaded):
        out.note(f"The index holds {', '.join(indexed)}, and so perhaps the rows' answers.")
    with jobs_with_progress(jobs) as work:
        answers = predict_rows(questions, loaded, work, context=context or (), model=model)
        write_lines(output, lines_of(answers))
    setting = FILE_CONTEXT if context else ROW_ONLY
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
    answers = read_rows(predictions, "prediction")
    scores = score_predictions(read_rows(rows, "Target", "ground_truth"), answers, seed)
    if as_json:
        out.say_json({"setting": setting_of(answers), "scores": scores})
        return 0
    table = [["task", "target", "rows", "exact match", "edit similarity", "BLEU-4"]]
    for score in scores:
        measures = map(str, (score.exact_match, score.edit_similarity, score.bleu4))
        table.append([score.task, f"{score.compiler} {score.target}", f"{score.rows:,}", *measures])
    out.say_table(table, "<<>>>>")
    out.say(f"Setting: {setting_of(answers)}.")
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
        How much processor time to train the language model for.
    """
    try:
        trainer = train_model  # Its first use imports PyTorch.
    except ImportError:
        raise UserError("Training needs PyTorch.", "Install llearn's `train` extra.") from None
    with jobs_with_progress(jobs) as work:
        model = trainer(sources, output, work, exclude=exclude or (), minutes=minutes, seed=seed)
    if as_json:
        out.say_json({"output": output, **model.provenance})
    else:
        out.say(str(output))
    return 0
