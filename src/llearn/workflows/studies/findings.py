"""Summarise a study for its report, one module at a time and in bounded memory."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES
from llearn.core import Failure
from llearn.policy.observe.spills import Spills
from llearn.workflows.studies.machine_code import StudiedModule

SHOWN = 25
"""How many functions, blocks and spills the report lists."""


@dataclass(frozen=True)
class CostedBlock:
    """A block with its prediction."""

    module: str
    function: str
    offset: int
    file: str | None
    line: int | None
    instructions: str
    frequency: float
    cycles: float
    """The predicted cycles of one run of the block."""
    bottleneck: str
    loop: bool

    @property
    def cost(self) -> float:
        """The block's cycles in one call of its function."""
        return self.frequency * self.cycles


@dataclass
class CostedFunction:
    """A function, with the sizes and predicted cycles of its blocks added up."""

    module: str
    name: str
    file: str | None
    line: int | None
    size: int = 0
    blocks: int = 0
    cost: float = 0
    bottlenecks: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    line_costs: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    score: float | None = None
    spills: list[Spills] = field(default_factory=list)

    @property
    def bottleneck(self) -> str:
        """The bottleneck that accounts for most of the function's cycles."""
        return max(self.bottlenecks, key=self.bottlenecks.__getitem__, default="")

    @property
    def all_spills(self) -> Spills | None:
        """The spills of the function as a whole, as opposed to one of its loops."""
        return next((spills for spills in self.spills if not spills.is_loop), None)

    @property
    def worst_loop(self) -> Spills | None:
        """The innermost loop that holds most of the spills that run."""
        loops = [spills for spills in self.spills if spills.is_loop]
        most = max((loop.executed for loop in loops), default=0)
        # An outer loop's count includes those of the loops inside it.
        heavy_loops = [loop for loop in loops if 2 * loop.executed >= most]
        return min(heavy_loops, key=lambda loop: loop.executed, default=None)


@dataclass
class Findings:
    """Totals over a project, and its costliest parts."""

    blocks: int = 0
    traces: int = 0
    decisions: int = 0
    functions: int = 0
    code_bytes: int = 0
    failures: list[Failure] = field(default_factory=list)
    unpredicted: Counter[str] = field(default_factory=Counter)
    bottleneck_shares: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """For each bottleneck, the sum of its shares of each function's cycles.

    Every function has the same weight, or one deep loop would outweigh the whole project.
    """
    function_costs: list[float] = field(default_factory=list)
    spill_points: list[tuple[int, float]] = field(default_factory=list)
    """For each function that spills, its size and the spills and reloads that a call runs."""
    spills_by_module: Counter[str] = field(default_factory=Counter)
    costliest_functions: list[CostedFunction] = field(default_factory=list)
    costliest_blocks: list[CostedBlock] = field(default_factory=list)
    worst_spillers: list[CostedFunction] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)

    def add(self, code: StudiedModule, predicted: pa.Table) -> None:
        """Add one module, given the table of its blocks with their predictions."""
        self.blocks += predicted.num_rows
        if code.has_trace:
            self.traces += 1
        self.decisions += sum(allocation.decisions for allocation in code.allocations)
        self.failures += code.failures
        functions, blocks = self._add_up(code, predicted.to_pylist())
        # An inline function, or a file that is built twice, gives the same code again.
        new_functions = [function for function in functions if self._is_new(function)]
        self.functions += len(new_functions)
        for function in new_functions:
            self.code_bytes += function.size
            if function.cost:
                self.function_costs.append(function.cost)
            for bottleneck, cost in function.bottlenecks.items():
                self.bottleneck_shares[bottleneck] += cost / (function.cost or 1)
            if spills := function.all_spills:
                self.spill_points.append((function.size, spills.executed))
                self.spills_by_module[function.module] += spills.stores + spills.reloads
        self.costliest_functions = heapq.nlargest(
            SHOWN, self.costliest_functions + [f for f in new_functions if f.cost], lambda f: f.cost
        )
        # One block from each function, or a single loop nest would fill the list.
        worst_blocks = [
            max(blocks[f.name], key=lambda block: block.cost) for f in new_functions if f.cost
        ]
        self.costliest_blocks = heapq.nlargest(
            SHOWN, self.costliest_blocks + worst_blocks, lambda block: block.cost
        )
        self.worst_spillers = heapq.nlargest(
            SHOWN,
            self.worst_spillers + [function for function in new_functions if function.all_spills],
            lambda function: function.all_spills.executed if function.all_spills else 0,
        )

    def _add_up(
        self, code: StudiedModule, rows: list[dict[str, Any]]
    ) -> tuple[list[CostedFunction], dict[str, list[CostedBlock]]]:
        functions: dict[str, CostedFunction] = {}
        blocks: dict[str, list[CostedBlock]] = defaultdict(list)

        def named(name: str, file: str | None, line: int | None) -> CostedFunction:
            if name not in functions:
                functions[name] = CostedFunction(code.module.name, name, file, line)
            return functions[name]

        for row in rows:
            function = named(row["function"], row["file"], row["line"])
            function.blocks += 1
            function.size += len(row["hex"]) // 2
            if row["error"]:
                self.unpredicted[row["error"]] += 1
                continue
            block = _costed(row)
            blocks[function.name].append(block)
            function.cost += block.cost
            function.bottlenecks[block.bottleneck] += block.cost
            if block.line and block.file == function.file:
                function.line_costs[block.line] += block.cost
        for spills in code.spills:
            named(spills.function, spills.file, spills.line).spills.append(spills)
        for allocation in code.allocations:
            named(allocation.function, None, None).score = allocation.score
        return list(functions.values()), blocks

    def _is_new(self, function: CostedFunction) -> bool:
        key = hash((function.name, function.file or function.module, function.line))
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _costed(row: dict[str, Any]) -> CostedBlock:
    return CostedBlock(
        module=row["module"],
        function=row["function"],
        offset=row["offset"],
        file=row["file"],
        line=row["line"],
        instructions=row["instructions"],
        frequency=row["frequency"] or 0,
        cycles=row["predicted_cycles"] / ITERATIONS_IN_TABLES,
        bottleneck=row["bottleneck"],
        loop=row["loop"],
    )
