"""Print predictions, measurements and scores. On the screen, cycles are for one iteration."""

import json
import sys

from llearn.blocks.loops.rows import LoopCycles, Row, by_loop, is_path, loop_cycles
from llearn.blocks.model.file import MEMORY_ASSUMPTIONS
from llearn.blocks.predict.explanation import Explanation
from llearn.blocks.predict.rows import PredictedRows
from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES, per_iteration
from llearn.cli import output as out
lazy from llearn.blocks.evaluation.scores import Evaluation

SPLIT_LOOPS = "Some loops here have several blocks. --paths gives the cycles of their paths."
_NOT_FITTED = "The model has no measurements of this CPU for this case, and so no interval."
_BLOCK_WIDTH = 70
_BAR_WIDTH = 24


def say_predictions_json(rows: PredictedRows) -> None:
    """Print one JSON document, a row at a time, so that no input is too large for it."""
    cpu, memory = json.dumps(rows.predictor.model.cpu), json.dumps(rows.predictor.memory)
    sys.stdout.write(f'{{"cpu": {cpu}, "memory": {memory}, "blocks": [')
    separator, loops = "", []
    for group in by_loop(rows):
        loops += loops_in(group)
        for row in group:
            sys.stdout.write(separator + json.dumps(out.plain(row)))
            separator = ", "
    sys.stdout.write(f'], "loops": {json.dumps(out.plain(loops))}}}\n')


def loops_in(rows: list[Row]) -> list[LoopCycles]:
    """The range and the mean of each loop whose paths are among some rows."""
    return [loop_cycles(group) for group in by_loop(rows) if is_path(group[0])]


def say_predictions(rows: PredictedRows) -> None:
    """Print each block's explanation if it has one, and otherwise a line of a table."""
    has_heading = any_unfitted = False
    for number, group in enumerate(by_loop(rows)):
        explained = [row for row in group if "explanation" in row]
        listed = group if is_path(group[0]) or not explained else []
        if explained and number > 0:
            out.say()
        if listed and (explained or not has_heading):
            assumption = MEMORY_ASSUMPTIONS[rows.predictor.memory]
            out.say(f"Cycles per iteration on {rows.predictor.model.cpu}; {assumption}.")
            out.say(f"{'cycles':>8}   {'run as':8}  {'bottleneck':17}  block")
            has_heading = True
        _say_loop(listed)
        for row in listed:
            out.say(_error_line(row) if row["error"] else _prediction_line(row))
            if "no_explanation" in row:
                out.say(f"{'':11}There is no explanation: {row['no_explanation']}.")
            if not (row["error"] or row["fitted"] or "explanation" in row):
                any_unfitted = True
        for row in explained:
            if is_path(row):
                out.say(f"\n{_name(row)}, {_path_label(row)}")
            elif name := _name(row):
                out.say(name)
            _say_explanation(row["explanation"], row["taken"] if is_path(row) else [])
    if any_unfitted:
        out.say(f"* {_NOT_FITTED}")


def note_unexplained_rows(rows: list[Row]) -> None:
    """Say on standard error why each row has no explanation."""
    for row in rows:
        if row["error"]:
            out.note(_error_line(row).strip())
        else:
            out.note(f"no explanation: {row['no_explanation']}  {_label(row)}")


def say_measurements(rows: list[Row], cpu: str, memory: str) -> None:
    """Print a line for each measured block."""
    out.say(f"Cycles per iteration, measured on {cpu}; {MEMORY_ASSUMPTIONS[memory]}.")
    out.say(f"{'cycles':>8}  {'spread':>6}  samples  {'run as':8}  block")
    for group in by_loop(rows):
        _say_loop(group)
        for row in group:
            out.say(_error_line(row) if row["error"] else _measurement_line(row))


def say_scores(evaluation: Evaluation) -> None:
    """Print each tool's error, overall and by kind of block."""
    table = [(f"Mean error on {evaluation.cpu}", "blocks", *evaluation.overall)]
    for kind, scores in {"all": evaluation.overall, **evaluation.by_kind}.items():
        block_count = next(iter(scores.values())).rows
        errors = (f"{score.mape:.2f}%" for score in scores.values())
        table.append((kind, f"{block_count:,}", *errors))
    taus = (f"{score.tau or 0:.3f}" for score in evaluation.overall.values())
    table.append(("Kendall's tau", "", *taus))
    unanswered = (f"{count:,}" for count in evaluation.unanswered.values())
    table.append(("blocks without an answer", "", *unanswered))
    out.say_table(table, "<" + ">" * (len(table[0]) - 1))


def _say_loop(rows: list[Row]) -> None:
    """Print the lines that go above a loop's paths, if the rows are such."""
    for loop in loops_in(rows):
        out.say(f"Loop {loop.name}: {loop.headline}")
        for remark in loop.remarks:
            out.say(f"  {remark}")


def _prediction_line(row: Row) -> str:
    # An explanation says itself whether the model is fitted.
    mark = " " if row["fitted"] or "explanation" in row else "*"
    cycles = f"{row['cycles_per_iteration']:8.2f}{mark}"
    line = f"{cycles}  {_run_as(row):8}  {row['bottleneck']:17}  {_label(row)}"
    if row["most_cycles"] is None:
        return line
    low, high = per_iteration(row["fewest_cycles"]), per_iteration(row["most_cycles"])
    return f"{line}\n{'':11}from {low:.2f} to {high:.2f}, depending on the operands' values"


def _measurement_line(row: Row) -> str:
    figures = f"{row['cycles_per_iteration']:8.2f}  {row['spread'] / ITERATIONS_IN_TABLES:6.2f}"
    return f"{figures}  {row['samples']:7}  {_run_as(row):8}  {_label(row)}"


def _path_label(row: Row) -> str:
    share = "" if row["share"] is None else f" ({row['share']:.1%})"
    return f"path {row['path']}{share}: {row['through']}"


def _run_as(row: Row) -> str:
    return "loop" if row["loop"] else "unrolled"


def _name(row: Row) -> str:
    if "function" in row and "offset" in row and "through" not in row:
        return f"{row['function']}+{row['offset']}"
    return row.get("name") or ""


def _label(row: Row) -> str:
    """A block's name and code, cut to fit on a line."""
    code = "; ".join((row.get("instructions") or row["hex"] or "").splitlines())
    label = f"{_name(row)}: {code}" if _name(row) else code
    if is_path(row):
        label = _path_label(row)
    return label if len(label) <= _BLOCK_WIDTH else f"{label[: _BLOCK_WIDTH - 3]}..."


def _error_line(row: Row) -> str:
    return f"{'error':>8}   {row['error']}  {_label(row)}"


def _say_explanation(block: Explanation, taken: list[int]) -> None:
    out.say(f"{block.cycles:.2f} cycles per iteration {block.assumptions}.")
    if block.interval:
        low, high = block.interval
        out.say(f"Nine in ten measurements lie between {low:.2f} and {high:.2f}.")
    elif not block.fitted:
        out.say(_NOT_FITTED)
    if block.operand_range:
        low, high = block.operand_range
        out.say(f"It takes from {low:.2f} to {high:.2f}, depending on the operands' values.")
    for note in block.notes:
        out.say(note)
    out.say(f"Bottleneck: {block.bottleneck}\n")
    largest = max(block.bounds.values())
    bars = [
        (name, f"{cycles:.2f}", "#" * round(_BAR_WIDTH * cycles / largest))
        for name, cycles in block.bounds.items()
        if cycles
    ]
    out.say_table(bars, "<><")
    out.say()
    table = [("chain", "uops", "latency", *block.ports, "")]
    for index, instruction in enumerate(block.instructions):
        mark, used = "*" if instruction.critical else "", instruction.ports
        ports = (f"{used[unit]:.2f}" if unit in used else "." for unit in block.ports)
        costs = (str(instruction.micro_ops), str(instruction.latency))
        text = f"{instruction.text}  # taken" if index in taken else instruction.text
        table.append((mark, *costs, *ports, text))
    table.append(("", "", "in all", *(f"{cycles:.2f}" for cycles in block.ports.values()), ""))
    out.say_table(table, ">" * (len(table[0]) - 1) + "<")
