"""`llearn corpus`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
from llearn.core import find_toolchain

if TYPE_CHECKING:
    from llearn.corpus.stats import CorpusStats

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
    from llearn.corpus import Corpus, build_corpus

    with jobs_with_progress(compiling.jobs, cluster) as jobs:
        summary = build_corpus(project, output, toolchain, jobs, dedup=not no_dedup)
    out.note(*summary.notes)
    out.note_failures(Corpus(output).failures(), output / "failures.parquet")
    if as_json:
        out.say_json(summary)
    else:
        pairs = ", ".join(f"{count:,} {language}" for language, count in summary.pairs.items())
        others = {f"{kind} duplicates left out": n for kind, n in summary.duplicates.items()}
        counts = (
            f"; {n:,} {what}" for what, n in {"unchanged": summary.reused, **others}.items() if n
        )
        out.say(f"{output}: pairs at both levels for {pairs or 'no'} files{''.join(counts)}")
    return 0 if summary.pairs else 1


@app.command
def stats(folder: Path, /, *, as_json: Json = False) -> int:
    """Show a corpus's yield, failures by cause, repairs and sizes.

    Parameters
    ----------
    folder
        A corpus, or a copy of SLTrans.
    """
    from llearn.corpus import corpus_stats

    found = corpus_stats(folder)
    if as_json:
        out.say_json(found)
    else:
        _say_stats(found)
    return 0


def _say_stats(found: CorpusStats) -> None:
    rows = [("language", "pairs", "failed", "yield", "repaired", "source", "speed IR", "size IR")]
    for name, language in found.languages.items():
        speed, size = language.splits.values()
        known = language.yield_share is not None
        outcome = (f"{language.failed:,}", f"{language.yield_share:.1%}") if known else ("-", "-")
        sizes = (max(speed.source_bytes, size.source_bytes), speed.ir_bytes, size.ir_bytes)
        megabytes = (f"{count / 1e6:,.2f} MB" for count in sizes)
        rows.append((name, f"{language.pairs:,}", *outcome, f"{language.repaired:,}", *megabytes))  # type: ignore[arg-type]
    out.say_table(rows, "<>>>>>>>")
    repairs = dict(list(found.repairs.items())[:_REPAIRS_SHOWN])
    for title, counts in {
        "failure": found.failures,
        "repair": repairs,
        "left out": found.left_out,
    }.items():
        if counts:
            out.say()
            out.say_table(
                [("files", title), *((f"{n:,}", what) for what, n in counts.items())], "><"
            )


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
    from llearn import corpus

    if form == "ircoder":
        text = corpus.export_ircoder(
            folder,
            output,
            max_tokens=max_tokens,
            tokenizer=tokenizer,
            balance=balance,
            validation=validation,
            seed=seed,
        )
        told = "{train:,} lines to train on and {validation:,} to validate; ".format(**text.lines)
        told += f"{text.too_long:,} pairs too long, {text.left_for_balance:,} left for balance"
        summary, written = out.plain(text), sum(text.lines.values())
    else:
        split = corpus.layout.SIZE if goal == "size" else corpus.layout.SPEED
        with jobs_with_progress(jobs) as workers:
            modules = corpus.export_mlgo(
                folder,
                output,
                find_toolchain(llvm),
                workers,
                split=split,
                roots=root,
                confined=not unconfined,
            )
        out.note(*modules.notes)
        out.note_failures(modules.failures)
        summary, written, told = (
            out.plain(modules),
            modules.modules,
            out.counted(modules.modules, "module"),
        )
    if as_json:
        out.say_json(summary)
    else:
        out.say(f"{output}: {told}")
    return 0 if written else 1
