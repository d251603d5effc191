"""Boil a study down to what its report shows, one module at a time and in bounded memory."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES
from llearn.core import Failure
from llearn.policy.observe.spills import Spills
from llearn.workflows.studies.machine_code import MachineCode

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
    """For one run of the block."""
    bottleneck: str
    loop: bool

    @property
    def cost(self) -> float:
        """Its cycles in one call of its function."""
        return self.frequency * self.cycles


@dataclass
class CostedFunction:
    """A function's blocks, added up."""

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
        """What holds up most of its cycles."""
        return max(self.bottlenecks, key=self.bottlenecks.__getitem__, default="")

    @property
    def all_spills(self) -> Spills | None:
        return next((spills for spills in self.spills if not spills.is_loop), None)

    @property
    def worst_loop(self) -> Spills | None:
        """The innermost loop that holds most of the spills that run."""
        loops = [spills for spills in self.spills if spills.is_loop]
        most = max((loop.executed for loop in loops), default=0)
        return min(
            (s for s in loops if 2 * s.executed >= most), key=lambda s: s.executed, default=None
        )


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
    """Each function counts once, split by its cycles. Otherwise one deep loop would be all."""
    function_costs: list[float] = field(default_factory=list)
    spill_points: list[tuple[int, float]] = field(default_factory=list)
    """For each function that spills, its size and the spills and reloads that a call runs."""
    spills_by_module: Counter[str] = field(default_factory=Counter)
    costliest_functions: list[CostedFunction] = field(default_factory=list)
    costliest_blocks: list[CostedBlock] = field(default_factory=list)
    worst_spillers: list[CostedFunction] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)

    def add(self, code: MachineCode, predicted: pa.Table) -> None:
        """Take in one module, whose blocks have been predicted."""
        self.blocks += predicted.num_rows
        self.traces += code.has_trace
        self.decisions += sum(allocation.decisions for allocation in code.allocations)
        self.failures += code.failures
        functions, blocks = self._add_up(code, predicted.to_pylist())
        # An inline function, or a file that is built twice, gives the same code again.
        fresh = [function for function in functions if self._is_new(function)]
        self.functions += len(fresh)
        for function in fresh:
            self.code_bytes += function.size
            self.function_costs += [function.cost] * bool(function.cost)
            for bottleneck, cost in function.bottlenecks.items():
                self.bottleneck_shares[bottleneck] += cost / (function.cost or 1)
            if spills := function.all_spills:
                self.spill_points.append((function.size, spills.executed))
                self.spills_by_module[function.module] += spills.stores + spills.reloads
        self.costliest_functions = heapq.nlargest(
            SHOWN, self.costliest_functions + [f for f in fresh if f.cost], lambda f: f.cost
        )
        # One block from each function, or a single loop nest would fill the list.
        leaders = [max(blocks[f.name], key=lambda block: block.cost) for f in fresh if f.cost]
        self.costliest_blocks = heapq.nlargest(
            SHOWN, self.costliest_blocks + leaders, lambda block: block.cost
        )
        self.worst_spillers = heapq.nlargest(
            SHOWN,
            self.worst_spillers + [function for function in fresh if function.all_spills],
            lambda function: function.all_spills.executed if function.all_spills else 0,
        )

    def _add_up(
        self, code: MachineCode, rows: list[dict[str, Any]]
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
            blocks[function.name].append(block := _costed(row))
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
        known = len(self._seen)
        self._seen.add(hash((function.name, function.file or function.module, function.line)))
        return len(self._seen) > known


def _costed(row: dict[str, Any]) -> CostedBlock:
    place = (row[name] for name in ("module", "function", "offset", "file", "line", "instructions"))
    cycles = row["predicted_cycles"] / ITERATIONS_IN_TABLES
    return CostedBlock(*place, row["frequency"] or 0, cycles, row["bottleneck"], row["loop"])  # type: ignore[call-arg]
