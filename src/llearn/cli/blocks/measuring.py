"""`llearn blocks measure` and `llearn blocks fit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from llearn.cli import output as out
from llearn.cli.options import (
    Input,
    JobCount,
    Json,
    Llvm,
    MemoryChoice,
    OptionalOutput,
    Seed,
    jobs_with_progress,
)
from llearn.core import find_toolchain
lazy from llearn.blocks import Labels, Machine, fit_host, fit_labels, measure_table, read_blocks
lazy from llearn.blocks.fit.fitting import sort_inputs
lazy from llearn.blocks.measure.meter import measure_rows
lazy from llearn.blocks.model.correction import Setting
lazy from llearn.cli.blocks import printing


def measure(
    source: Input = "-",
    /,
    *,
    output: OptionalOutput = None,
    loop: bool = False,
    memory: MemoryChoice = "distinct",
    function: str | None = None,
    paths: bool = False,
    max_paths: int = 16,
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Time blocks on this machine. It needs no counters and no root, and blocks run confined.

    Parameters
    ----------
    source
        Assembly, hex, a table or an ELF file. By default, standard input.
    output
        A table of labels to write, with the input's rows and cycles for 100 iterations.
    loop
        Run every block as a loop. Otherwise only one that ends in a backward branch is.
    memory
        distinct, the default: different pointers point apart. bhive: as in BHive's harness.
    function
        Take only this function of an ELF file.
    paths
        Give a row for each path round each loop, in place of one for each basic block.
    max_paths
        The most paths to keep for one loop, 16 by default.
    """
    toolchain = find_toolchain(llvm)
    parts = read_blocks(source, function=function, llvm=toolchain, paths=paths, max_paths=max_paths)
    parts.looks_for_loops = output is None and not as_json
    machine = Machine.prepare(toolchain)
    out.note(*machine.notes())
    if output:
        with jobs_with_progress(jobs) as workers:
            summary = measure_table(parts, output, machine, workers, memory=memory, loop=loop)
        out.note(*sorted(parts.notes))
        out.note_errors(summary.errors)
        if as_json:
            out.say_json(summary)
        else:
            blocks = out.counted(summary.measured, "path" if paths else "block")
            out.say(f"{output}: {blocks} measured on {machine.cpu}, memory {memory}")
        return 0 if summary.measured else 1
    with jobs_with_progress(jobs) as workers:
        rows = measure_rows(parts, machine, Setting(memory, loop), workers)
    out.note(*sorted(parts.notes))
    out.note_errors(Counter(row["error"] for row in rows if row["error"]))
    if as_json:
        loops = printing.loops_in(rows)
        out.say_json({"cpu": machine.cpu, "memory": memory, "blocks": rows, "loops": loops})
    else:
        printing.say_measurements(rows, machine.cpu, memory)
        if parts.has_split_loops:
            out.say(printing.SPLIT_LOOPS)
    return 0 if any(row["cycles"] for row in rows) else 1


def fit(
    labels: Path | None = None,
    /,
    *,
    cpu: str | None = None,
    binary: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    minutes: float = 3,
    quick: bool = False,
    output: OptionalOutput = None,
    loop: bool = False,
    memory: MemoryChoice = "bhive",
    seed: Seed = 0,
    jobs: JobCount = None,
    llvm: Llvm = None,
    as_json: Json = False,
) -> int:
    """Fit a model to this machine, which `predict` then uses, or to measured blocks.

    Parameters
    ----------
    labels
        A table of blocks with a cycles column. Without one, blocks are measured here.
    cpu
        What to call the model, for `predict --cpu`. By default, LLVM's name for the CPU.
    binary
        Programs or libraries whose blocks to measure, beside those of the system's libraries.
    minutes
        For how long to measure blocks, 3 by default. The rest takes about two more.
    quick
        Take under a minute, by measuring fewer blocks and only the instructions in those.
    output
        A .safetensors file to write, in place of installing the model.
    loop
        The labels are of loops, where the table does not say.
    memory
        How the labels were measured, where the table does not say. By default, bhive.
    """
    toolchain = find_toolchain(llvm)
    labels, binaries = sort_inputs(labels, binary or [])
    with jobs_with_progress(jobs) as workers:
        shared: dict[str, Any] = {"output": output, "seed": seed, "jobs": workers}
        if labels:
            parts = read_blocks(labels, llvm=toolchain)
            rows = Labels.from_tables(parts, Setting(memory, loop))
            out.note(*sorted(parts.notes))
            summary = fit_labels(rows, toolchain, cpu, source=labels.name, **shared)
        else:
            summary = fit_host(
                toolchain, cpu, binaries=binaries, minutes=minutes, quick=quick, **shared
            )
    out.note(*summary.notes)
    if summary.impossible:
        out.note(f"Left out {out.counted(summary.impossible, 'label')} that cannot be right.")
    if as_json:
        out.say_json(vars(summary) | {"held_out": summary.held_out.figures()})
        return 0
    out.say(f"{summary.path}: fitted on {summary.labels:,} blocks. On others:\n")
    printing.say_scores(summary.held_out)
    return 0
