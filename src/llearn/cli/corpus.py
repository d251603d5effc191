"""`llearn corpus`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from llearn.cli import output as out
from llearn.cli.options import (
    DEFAULT_COMPILING,
    Compiling,
    JobCount,
    Json,
    Llvm,
    Output,
    jobs_with_progress,
)
lazy from llearn.core import find_toolchain
lazy from llearn.corpus import (
    Corpus,
    CorpusSummary,
    build_corpus,
    corpus_stats,
    export_ircoder,
    export_mlgo,
)
lazy from llearn.corpus.export.ircoder import IRCoderSummary
lazy from llearn.corpus.export.mlgo import MlgoSummary
lazy from llearn.corpus.layout import SIZE, SPEED, SPLIT_OF_GOAL
lazy from llearn.corpus.stats import CorpusStats, LanguageStats

app = App("corpus", help="Make data sets of source code beside its LLVM IR.")
_FOR_IRCODER, _FOR_MLGO = Parameter(group="For ircoder"), Parameter(group="For mlgo")
_REPAIRS_SHOWN = 12


@app.command
def build(
    *paths: Path,
    output: Output,
    no_dedup: bool = False,
    cluster: str | None = None,
    as_json: Json = False,
    compiling: Compiling = DEFAULT_COMPILING,
) -> int:
    """Compile each file for speed and for size, into a data set in SLTrans's layout.

    Parameters
    ----------
    paths
        Folders, source files, compile_commands.json files, or Parquet or JSON Lines tables.
    output
        The folder to write. An earlier corpus there is resumed or brought up to date.
    no_dedup
        Keep exact and near duplicates.
    cluster
        The address of a Dask scheduler to compile on.
    """
    project, toolchain = compiling.project(*paths), compiling.toolchain()
    with jobs_with_progress(compiling.jobs, cluster) as jobs:
        summary = build_corpus(project, output, toolchain, jobs, dedup=not no_dedup)
    out.note(*summary.notes)
    out.note_failures(Corpus(output).failures(), output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        _say_build(summary)
    return 0 if summary.pairs else 1


def _say_build(summary: CorpusSummary) -> None:
    pairs = ", ".join(f"{count:,} {language}" for language, count in summary.pairs.items())
    parts = [f"pairs at both levels for {pairs or 'no'} files"]
    if summary.reused:
        parts.append(f"{summary.reused:,} unchanged")
    for kind, count in summary.duplicates.items():
        if count:
            parts.append(f"{count:,} {kind} duplicates left out")
    out.say(f"{summary.folder}: {'; '.join(parts)}")


@app.command
def stats(folder: Path, /, *, as_json: Json = False) -> int:
    """Show a corpus's yield, failures by cause, repairs and sizes.

    Parameters
    ----------
    folder
        A corpus, or a copy of SLTrans.
    """
    statistics = corpus_stats(folder)
    if as_json:
        out.say_json(statistics)
    else:
        _say_stats(statistics)
    return 0


def _say_stats(statistics: CorpusStats) -> None:
    heading = ("language", "pairs", "failed", "yield", "repaired", "source", "speed IR", "size IR")
    rows = [(name, *_language_cells(language)) for name, language in statistics.languages.items()]
    out.say_table([heading, *rows], "<>>>>>>>")
    _say_counts("failure", statistics.failures)
    _say_counts("repair", dict(list(statistics.repairs.items())[:_REPAIRS_SHOWN]))
    _say_counts("left out", statistics.left_out)


def _language_cells(language: LanguageStats) -> list[str]:
    failed = share = "-"
    if language.yield_share is not None:
        failed, share = f"{language.failed:,}", f"{language.yield_share:.1%}"
    sizes = (language.source_bytes, language.splits[SPEED].ir_bytes, language.splits[SIZE].ir_bytes)
    megabytes = (f"{size / 1e6:,.2f} MB" for size in sizes)
    return [f"{language.pairs:,}", failed, share, f"{language.repaired:,}", *megabytes]


def _say_counts(title: str, counts: dict[str, int]) -> None:
    if counts:
        rows = [(f"{count:,}", name) for name, count in counts.items()]
        out.say()
        out.say_table([("files", title), *rows], "><")


@app.command
def export(
    folder: Path,
    /,
    *,
    form: Annotated[Literal["ircoder", "mlgo"], Parameter(name="--as")],
    output: Output,
    max_tokens: Annotated[int, _FOR_IRCODER] = 4096,
    tokenizer: Annotated[str | None, _FOR_IRCODER] = None,
    balance: Annotated[bool, _FOR_IRCODER] = False,
    validation: Annotated[float, _FOR_IRCODER] = 0.02,
    seed: Annotated[int, _FOR_IRCODER] = 0,
    goal: Annotated[Literal["size", "speed"], _FOR_MLGO] = "size",
    root: Annotated[tuple[Path, ...], _FOR_MLGO] = (),
    unconfined: Annotated[bool, _FOR_MLGO] = False,
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Write a corpus as IRCoder's training text, or as ml-compiler-opt's corpus.

    Parameters
    ----------
    folder
        A corpus, or a copy of SLTrans.
    form
        What to write.
    output
        The folder to write.
    max_tokens
        Leave out longer pairs. By default, 4096.
    tokenizer
        A tokenizer.json or a model's name. Without one, tokens are estimated.
    balance
        Thin each language to the tokens of the median one.
    validation
        The share of groups of near duplicates to set aside. By default, 0.02.
    seed
        What decides the split and the thinning.
    goal
        The level that the commands compile at. By default, size.
    root
        Where the project's headers are, if it has moved.
    unconfined
        Let clang read outside the project.
    """
    if form == "ircoder":
        text = export_ircoder(
            folder,
            output,
            max_tokens=max_tokens,
            tokenizer=tokenizer,
            balance=balance,
            validation=validation,
            seed=seed,
        )
        return _report_ircoder(text, as_json)
    with jobs_with_progress(jobs) as workers:
        modules = export_mlgo(
            folder,
            output,
            find_toolchain(llvm),
            workers,
            split=SPLIT_OF_GOAL[goal],
            roots=root,
            confined=not unconfined,
        )
    return _report_mlgo(modules, as_json)


def _report_ircoder(summary: IRCoderSummary, as_json: bool) -> int:
    train, validation = summary.lines["train"], summary.lines["validation"]
    if as_json:
        out.say_json(summary)
    else:
        out.say(
            f"{summary.folder}: {train:,} lines to train on and {validation:,} to validate;"
            f" {summary.too_long:,} pairs too long, {summary.left_for_balance:,} left for balance"
        )
    return 0 if train or validation else 1


def _report_mlgo(summary: MlgoSummary, as_json: bool) -> int:
    out.note(*summary.notes)
    out.note_failures(summary.failures)
    if as_json:
        out.say_json(summary)
    else:
        out.say(f"{summary.folder}: {out.counted(summary.modules, 'module')}")
    return 0 if summary.modules else 1
