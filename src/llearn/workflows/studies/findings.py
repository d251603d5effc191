"""Summarise a study for its report, one module at a time and in bounded memory."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from llearn.blocks.predict.tables import ITERATIONS_IN_TABLES
from llearn.core import Failure
from llearn.policy.observe.spills import Spills
from llearn.workflows.studies.machine_code import StudiedModule
from llearn.workflows.studies.sizes import ProjectSize

type Ranking = Literal["measured", "profile", "guess"]
"""What functions are ranked by: samples of a run, a compiler's profile, or LLVM's estimates."""
SHOWN = 25
"""How many functions, blocks and spills the report lists."""
# LLVM gives a branch that a profile never saw taken a tiny probability, and not 0.
_LEAST_RUNS = 0.5


@dataclass(frozen=True)
class CostedBlock:
    """A block with its prediction."""

    module: str
    function: str
    offset: int
    size: int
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
    blocks: list[CostedBlock] = field(default_factory=list)
    cost: float = 0
    """The cycles of one call."""
    calls: int | None = None
    """How often the build's profile saw it called."""
    share: float | None = None
    """By that profile, its share of the project's cycles."""
    bottlenecks: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    score: float | None = None
    spills: list[Spills] = field(default_factory=list)

    @property
    def bottleneck(self) -> str:
        """The bottleneck that accounts for most of the function's cycles."""
        return max(self.bottlenecks, key=self.bottlenecks.__getitem__, default="")

    @property
    def line_shares(self) -> dict[int, float]:
        """The share of its cycles that each line of its own file accounts for."""
        shares: dict[int, float] = defaultdict(float)
        for block in self.blocks:
            if block.line and block.file == self.file:
                shares[block.line] += block.cost / (self.cost or 1)
        return shares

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

    ranking: Ranking
    sampled: Collection[str] = ()
    """The symbols that a run has samples in."""
    blocks: int = 0
    traces: int = 0
    decisions: int = 0
    size: ProjectSize = field(default_factory=ProjectSize)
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
    """With a profile, they are weighed by their calls."""
    costliest_blocks: list[CostedBlock] = field(default_factory=list)
    worst_spillers: list[CostedFunction] = field(default_factory=list)
    """Only functions that ran, if that is known."""
    _total_weight: float = 0
    _seen: set[int] = field(default_factory=set)

    def add(self, code: StudiedModule, predicted: pa.Table) -> list[CostedFunction]:
        """Add one module, given its blocks with their predictions, and return its functions."""
        if code.has_trace:
            self.traces += 1
        self.decisions += sum(allocation.decisions for allocation in code.allocations)
        self.failures += code.failures
        self.size.add(code.module.name, code.size)
        functions = self._add_up(code, predicted.to_pylist())
        # An inline function, or a file that is built twice, gives the same code again.
        self._rank([function for function in functions if self._is_new(function)])
        return functions

    def _rank(self, functions: list[CostedFunction]) -> None:
        for function in functions:
            if function.cost:
                self.function_costs.append(function.cost)
            for bottleneck, cost in function.bottlenecks.items():
                self.bottleneck_shares[bottleneck] += cost / (function.cost or 1)
            if spills := function.all_spills:
                self.spill_points.append((function.size, spills.executed))
                self.spills_by_module[function.module] += spills.stores + spills.reloads
        self._total_weight += sum(map(self._weight, functions))
        costed = list(filter(self._weight, functions))
        self.costliest_functions = heapq.nlargest(
            SHOWN, self.costliest_functions + costed, self._weight
        )
        for function in self.costliest_functions if self.ranking == "profile" else ():
            function.share = self._weight(function) / self._total_weight
        # One block from each function, or a single loop nest would fill the list.
        worst_blocks = [max(function.blocks, key=lambda block: block.cost) for function in costed]
        self.costliest_blocks = heapq.nlargest(
            SHOWN, self.costliest_blocks + worst_blocks, lambda block: block.cost
        )
        self.worst_spillers = heapq.nlargest(
            SHOWN,
            self.worst_spillers + [f for f in functions if f.all_spills and self._may_have_run(f)],
            lambda f: f.all_spills.executed * (f.calls or 1) if f.all_spills else 0,
        )

    def _weight(self, function: CostedFunction) -> float:
        return function.cost * (function.calls or 0) if self.ranking == "profile" else function.cost

    def _may_have_run(self, function: CostedFunction) -> bool:
        if self.ranking == "measured":
            return function.name in self.sampled
        return self.ranking == "guess" or bool(function.calls)

    def _add_up(self, code: StudiedModule, rows: list[dict[str, Any]]) -> list[CostedFunction]:
        functions: dict[str, CostedFunction] = {}
        sizes = {function.symbol: function.size or 0 for function in code.size.functions}

        def named(name: str, file: str | None, line: int | None) -> CostedFunction:
            if name not in functions:
                functions[name] = CostedFunction(
                    code.module.name, name, file, line, sizes.get(name, 0)
                )
            return functions[name]

        for row in rows:
            function = named(row["function"], row["file"], row["line"])
            function.calls = row["calls"]
            if row["error"]:
                self.unpredicted[row["error"]] += 1
                continue
            block = _costed(row)
            function.blocks.append(block)
            function.cost += block.cost
            function.bottlenecks[block.bottleneck] += block.cost
        for spills in code.spills:
            named(spills.function, spills.file, spills.line).spills.append(spills)
        for allocation in code.allocations:
            named(allocation.function, None, None).score = allocation.score
        return list(functions.values())

    def _is_new(self, function: CostedFunction) -> bool:
        key = hash((function.name, function.file or function.module, function.line))
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _costed(row: dict[str, Any]) -> CostedBlock:
    frequency = row["frequency"] or 0
    never_ran = row["calls"] and row["calls"] * frequency < _LEAST_RUNS
    return CostedBlock(
        module=row["module"],
        function=row["function"],
        offset=row["offset"],
        size=len(row["hex"]) // 2,
        file=row["file"],
        line=row["line"],
        instructions=row["instructions"],
        frequency=0 if never_ran else frequency,
        cycles=row["predicted_cycles"] / ITERATIONS_IN_TABLES,
        bottleneck=row["bottleneck"],
        loop=row["loop"],
    )
