"""The loops of some code, each with its paths as blocks."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from iced_x86 import FlowControl

from llearn.blocks.extract.routine import Routine
from llearn.blocks.loops.encoding import EncodingError, TripEncoder
from llearn.blocks.loops.flows import Edge, edge_flows
from llearn.blocks.loops.graph import CALLS, JUMPS, Node, build_graph, jump_target, reachable
from llearn.blocks.loops.nesting import GraphLoop, find_graph_loops
from llearn.blocks.loops.options import PathOptions
from llearn.blocks.loops.trips import Trip, Trips, edges_of
from llearn.blocks.x86.code import MachineCode

_FEWEST_SAMPLES = 100
_LEAST_TIME_IN_ARMS = 0.8
_TIME_EVENTS = ("cycles", "cpu-clock", "task-clock")


@dataclass(frozen=True)
class LoopPath:
    """One way round a loop, as a block."""

    hex: str | None
    instructions: str
    through: tuple[str, ...]
    """The labels or offsets of the basic blocks that it goes through, from the loop's header on."""
    share: float | None = None
    """Its share of the loop's iterations, if that is known."""
    line_offset: int | None = None
    error: str | None = None
    """Why it has no `hex`."""


@dataclass(frozen=True)
class Loop:
    """A loop, with some or all of its paths."""

    name: str
    module: str | None
    function: str
    offset: int
    """The offset in its function of its header, which is the block that it is entered at."""
    depth: int
    """1 for an outermost loop."""
    frequency: float | None
    """How many times its header runs in one call of the function, if that is known."""
    has_inner_loops: bool
    path_count: int
    paths: list[LoopPath]
    remarks: tuple[str, ...]
    """What the paths leave out, or assume."""


class LoopFinder:
    """The graph and the loops between two addresses of a routine.

    Given the address of a `header`, it finds only that loop and those inside it.
    """

    def __init__(self, routine: Routine, start: int, end: int, header: int | None = None) -> None:
        self._header = header
        self.routine = routine
        self.nodes = build_graph(routine, start, end)
        self._encoder = TripEncoder(routine, self.nodes)

    @functools.cached_property
    def graph_loops(self) -> list[GraphLoop]:
        if self._header is None:
            return find_graph_loops(self.nodes)
        entry = [node.start for node in self.nodes].index(self._header)
        loops = find_graph_loops(self.nodes, entry)
        return [loop for loop in loops if loop.header in loops[0].body]

    def is_one_loop(self) -> bool:
        """Whether the first instruction and the last are in the same loop."""
        if self._header is not None:
            return True
        if not self.nodes or self.nodes[-1].taken is None:
            return False
        return any({0, len(self.nodes) - 1} <= set(loop.body) for loop in self.graph_loops)

    def branches_inside(self, loop: GraphLoop) -> bool:
        """Whether a loop has more than one jump, and so is more than one block."""
        return sum(self.nodes[index].flow in JUMPS for index in loop.body) > 1 or any(
            self.nodes[index].taken not in (None, loop.header) for index in loop.body
        )

    def indirect_jumps_in_loops(self) -> list[int]:
        """The addresses of the indirect jumps that may be in a loop, which is then not found.

        Such a jump may lead to any node that no direct jump reaches, and from there to itself.
        """
        indirect = [node for node in self.nodes if node.jumps_indirectly]
        if not indirect:
            return []
        entered = {successor for node in self.nodes for successor in node.successors}
        starts = self.routine.functions
        cases = [
            i
            for i, node in enumerate(self.nodes)
            if i and i not in entered
            if node.start not in starts
        ]
        reached = reachable(cases, lambda index: self.nodes[index].successors)
        return [self.nodes[i].start for i in sorted(reached) if self.nodes[i].jumps_indirectly]

    def loops(self, options: PathOptions, region: str = "") -> Iterator[Loop]:
        """Each loop with its paths. An inner loop comes after the one that holds it.

        The name of a marked `region` goes before each loop's own.
        """
        order: dict[int, tuple[int, ...]] = {}
        for loop in self.graph_loops:
            order |= dict.fromkeys(loop.body, (*order.get(loop.header, ()), loop.header))
        for loop in sorted(self.graph_loops, key=lambda loop: order[loop.header]):
            found = self._with_paths(loop, options)
            yield replace(found, name=f"{region} {found.name}".strip())

    def _with_paths(self, loop: GraphLoop, options: PathOptions) -> Loop:
        routine, trips = self.routine, Trips(loop, self.nodes)
        remarks = list(self._remarks(loop))
        shares = trips.by_share(self._flows, options.max_paths) if self._has_counts(loop) else {}
        lengths = {index: len(self._encoder.lines(index)) for index in loop.body}
        chosen = list(shares) or trips.by_length(lengths, options.max_paths)
        paths = [self._path(trip, shares.get(trip)) for trip in chosen]
        if trips.count > len(paths):
            kind = "most frequent" if shares else "shortest and longest"
            remarks.append(f"Only the {kind} paths are kept.")
        if trips.count > 1 and routine.samples:
            if not shares and trips.count == len(paths) and not loop.has_inner_loops:
                paths = self._with_shares_of_time(chosen, paths, options)
            remarks.append(_remark_on_samples(routine.event, paths))
        start = self.nodes[loop.header].start
        function, function_start = routine.function_at(start)
        return Loop(
            name=routine.name_of(start),
            module=routine.module,
            function=function,
            offset=start - function_start,
            depth=loop.depth,
            frequency=routine.frequencies.get(start),
            has_inner_loops=loop.has_inner_loops,
            path_count=trips.count,
            paths=paths,
            remarks=tuple(remarks),
        )

    def _path(self, trip: Trip, share: float | None) -> LoopPath:
        blocks = [trip[0]] + [
            target
            for source, target in edges_of(trip)[:-1]
            if self._starts_block(self.nodes[source], self.nodes[target])
        ]
        through = tuple(self._short_name(self.nodes[index].start) for index in blocks)
        try:
            code, lines, line_offset = self._encoder.encode(trip)
        except EncodingError as error:
            text = "\n".join(line for index in trip for line in self._encoder.lines(index))
            return LoopPath(None, text, through, share, error=str(error))
        return LoopPath(code.hex(), "\n".join(lines), through, share, line_offset)

    def _starts_block(self, before: Node, node: Node) -> bool:
        """To a reader, what follows a call or a marker is no new block, unless it has a label."""
        runs_on = before.flow in CALLS or before.start in self.routine.markers
        return not runs_on or node.start in self.routine.labels

    def _short_name(self, address: int) -> str:
        name, offset = self.routine.place(address)
        if not self.routine.labels or not name:
            return f"+{offset}"
        return f"{name}+{offset}" if offset else name

    def _remarks(self, loop: GraphLoop) -> Iterator[str]:
        body = [self.nodes[index] for index in loop.body]
        if loop.has_inner_loops:
            yield "It has inner loops, which a path passes through without repeating them."
        if loop.is_irreducible:
            yield "It has several entries (it is irreducible), so its header is a choice."
        if loop.has_unseen_paths:
            yield "Paths through indirect jumps or exception handlers are left out."
        if self.routine.module and any(map(self._leaves_the_routine, body)):
            yield "A branch leaves the function, as for cold code, and is not followed."
        if any(node.flow in CALLS for node in body):
            yield "The time spent in the functions that it calls is not counted."

    def _leaves_the_routine(self, node: Node) -> bool:
        if node.last is None or node.flow != FlowControl.CONDITIONAL_BRANCH:
            return False
        target = jump_target(node.last)
        return target is None or not self.routine.address <= target < self.routine.end

    def _has_counts(self, loop: GraphLoop) -> bool:
        """Whether frequencies are given, or follow from enough samples of retired instructions."""
        if self.routine.event.startswith("inst"):
            return sum(self._samples[index] for index in loop.body) >= _FEWEST_SAMPLES
        return bool(self.routine.frequencies)

    @functools.cached_property
    def _samples(self) -> list[float]:
        samples, decoder = self.routine.samples, self.routine.decoder
        return [sum(samples.get(i.ip, 0) for i in decoder(n.start, n.end)) for n in self.nodes]

    @functools.cached_property
    def _flows(self) -> dict[Edge, float]:
        frequencies = [self.routine.frequencies.get(node.start) for node in self.nodes]
        if self.routine.samples:
            frequencies = [
                n / (len(self._encoder.lines(i)) or 1) for i, n in enumerate(self._samples)
            ]
        return edge_flows(self.nodes, frequencies)

    def _with_shares_of_time(
        self, trips: list[Trip], paths: list[LoopPath], options: PathOptions
    ) -> list[LoopPath]:
        """Divide each path's time by its predicted cycles, if the samples tell the paths apart."""
        uses = Counter(index for trip in trips for index in trip)
        own_nodes = [[index for index in trip if uses[index] == 1] for trip in trips]
        times = [sum(self._samples[index] for index in own) for own in own_nodes]
        total = sum(self._samples[index] for index in uses)
        is_time = any(event in self.routine.event for event in _TIME_EVENTS)
        is_telling = total >= _FEWEST_SAMPLES and sum(times) >= _LEAST_TIME_IN_ARMS * total
        predictor = options.predictor
        if not (predictor and is_time and is_telling and all(own_nodes)):
            return paths
        code = MachineCode.from_hex([path.hex for path in paths])
        predictions = predictor.predict(predictor.decode(code))
        if predictions.errors:
            return paths
        runs = [time / cycles for time, cycles in zip(times, predictions.cycles, strict=True)]
        return [replace(p, share=float(n / sum(runs))) for p, n in zip(paths, runs, strict=True)]


def _remark_on_samples(event: str, paths: list[LoopPath]) -> str:
    if paths[0].share is None:
        return "The samples give no shares. Enough of `perf record -e instructions:pp` would."
    if event.startswith("inst"):
        return f"Shares are estimated from samples of {event}."
    return f"Shares are estimated from samples of {event}, as if the predicted cycles held."
