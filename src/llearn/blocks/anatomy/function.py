"""One function's loops, and the ways through it that hold most of some weight."""

import bisect
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from iced_x86 import FlowControl

from llearn.blocks.anatomy.dataflow import Dataflow
from llearn.blocks.anatomy.steps import Step, steps_of
from llearn.blocks.extract.routine import Routine
from llearn.blocks.loops.dispatch import dispatch_nodes
from llearn.blocks.loops.encoding import EncodingError, TripEncoder, in_running_order
from llearn.blocks.loops.graph import CALLS, JUMPS, build_graph
from llearn.blocks.loops.nesting import GraphLoop, find_graph_loops
from llearn.blocks.loops.trips import Trips

type Weight = Callable[[int], float]
"""The weight of the instruction at an address, such as its share of a profile's samples."""
_SETS_FRAME_POINTER = (bytes.fromhex("4889e5"), bytes.fromhex("488bec"))
_PROLOGUE_STEPS = 8


@dataclass(eq=False)
class CodeLoop:
    """A loop in machine code, as indices of its function's nodes."""

    nodes: frozenset[int]
    graph_loop: GraphLoop | None
    """None for a loop that indirect jumps close, as in an interpreter."""
    outer: CodeLoop | None = None
    own_nodes: list[int] = field(default_factory=list)
    """Its nodes that are in no inner loop, in the order of their addresses."""

    @property
    def is_innermost(self) -> bool:
        return len(self.own_nodes) == len(self.nodes)


@dataclass(frozen=True)
class HotPath:
    """The way round a loop that holds the most weight."""

    steps: list[Step]
    dataflow: Dataflow
    paths: int
    """How many ways round the loop there are."""
    line_offset: int | None


class FunctionCode:
    """The control-flow graph and the loops of one function."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.nodes = build_graph(routine, routine.address, routine.end)
        self._starts = [node.start for node in self.nodes]
        self._innermost: dict[int, CodeLoop] = {}
        self._steps: dict[int, list[Step]] = {}
        self.loops = list(self._find_loops())
        """Each loop comes before those inside it."""
        for loop in self.loops:
            loop.outer = self._innermost.get(min(loop.nodes))
            self._innermost |= dict.fromkeys(loop.nodes, loop)
        for index, loop in sorted(self._innermost.items()):
            loop.own_nodes.append(index)

    def loop_at(self, address: int) -> CodeLoop | None:
        """The innermost loop that holds an address."""
        return self._innermost.get(bisect.bisect_right(self._starts, address) - 1)

    def steps(self, nodes: Iterable[int]) -> list[Step]:
        """The instructions of some nodes."""
        return [step for index in nodes for step in self._steps_of(index)]

    def control_branches(self, loop: CodeLoop) -> list[int]:
        """The addresses of the jumps that leave a loop, or go round it again."""
        header = loop.graph_loop.header if loop.graph_loop else None
        return [
            node.last.ip
            for node in (self.nodes[index] for index in loop.own_nodes)
            if node.last is not None and node.flow in (*JUMPS, FlowControl.INDIRECT_BRANCH)
            if node.jumps_indirectly
            or header in node.successors
            or not loop.nodes.issuperset(node.successors)
        ]

    def exits(self, loop: CodeLoop) -> set[int]:
        """The addresses of the branches that may leave a loop."""
        return {
            node.last.ip
            for node in (self.nodes[index] for index in loop.nodes)
            if node.last is not None and node.flow == FlowControl.CONDITIONAL_BRANCH
            if node.taken is None or not loop.nodes.issuperset(node.successors)
        }

    def hot_path(self, loop: CodeLoop, weight: Weight, *, alone: bool = False) -> HotPath | None:
        """The heaviest way round a loop and, of equal ones, the shortest.

        With `alone`, its data flow is as if no other way were ever taken.
        """
        if loop.graph_loop is None:
            return None
        trips = Trips(loop.graph_loop, self.nodes)
        own = set(loop.own_nodes)
        weights = {
            index: self._weight_of(index, weight) if index in own else 0 for index in loop.nodes
        }
        trip = trips.heaviest(weights)
        try:
            code, texts, line_offset = TripEncoder(self.routine, self.nodes).encode(trip)
        except EncodingError:
            return None
        in_place = self.steps(in_running_order(trip, self.nodes)[0])
        encoded = steps_of(code, (step.address for step in in_place), texts)
        steps = [replace(s, callee=own.callee) for s, own in zip(encoded, in_place, strict=True)]
        # What a rare detour does to registers, as to set errno, is left out of the data flow.
        detours = () if alone else loop.nodes.difference(trip)
        others = self.steps(index for index in detours if index not in own or weights[index] > 0)
        return HotPath(
            steps, Dataflow(steps, others, self.has_frame_pointer), trips.count, line_offset
        )

    def way_to_return(self, weight: Weight) -> list[Step] | None:
        """The steps from the entry to a return, taking the heavier side of each branch.

        It is None if that way has a loop or a call.
        """
        way, index = [], 0
        while index not in self._innermost and self.nodes[index].flow not in CALLS:
            way.append(index)
            node = self.nodes[index]
            if node.flow == FlowControl.RETURN:
                return self.steps(way)
            if not node.successors:
                break
            index = max(node.successors, key=lambda index: self._weight_of(index, weight))
        return None

    @functools.cached_property
    def has_frame_pointer(self) -> bool:
        early = self.steps(range(min(len(self.nodes), 4)))
        pushes = [number for number, step in enumerate(early) if step.code == b"\x55"]
        following = early[pushes[0] : pushes[0] + _PROLOGUE_STEPS] if pushes else []
        return any(step.code in _SETS_FRAME_POINTER for step in following)

    def _find_loops(self) -> Iterator[CodeLoop]:
        dispatch = dispatch_nodes(self.nodes)
        loops = find_graph_loops(self.nodes)
        if dispatch:
            # Some ways round a dispatch loop need no indirect jump, as for a switch's default.
            loops = [
                loop for loop in loops if not (loop.has_unseen_paths and loop.header in dispatch)
            ]
            yield CodeLoop(dispatch, None)
        for loop in loops:
            yield CodeLoop(frozenset(loop.body), loop)

    def _weight_of(self, index: int, weight: Weight) -> float:
        return sum(weight(step.address) for step in self._steps_of(index))

    def _steps_of(self, index: int) -> list[Step]:
        if index not in self._steps:
            routine, node = self.routine, self.nodes[index]
            lines = routine.lines(node.start, node.end)
            self._steps[index] = [
                Step(
                    instruction.ip,
                    instruction,
                    routine.bytes_between(instruction.ip, instruction.next_ip),
                    text,
                    routine.callee(instruction) if instruction.flow_control in CALLS else "",
                )
                for instruction, text in zip(
                    routine.decoder(node.start, node.end), lines, strict=True
                )
            ]
        return self._steps[index]
