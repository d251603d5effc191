"""Work out how often each edge of a graph is taken, from how often its nodes run.

What flows into a node and what flows out of it both equal its frequency. An equation with one
unknown edge gives that edge. Where none is left, a branch is taken to split in proportion to the
flow that its two targets still lack.
"""

from collections import defaultdict, deque
from dataclasses import dataclass

from iced_x86 import FlowControl

from llearn.blocks.loops.graph import Node

type Edge = tuple[int, int]
"""The indices of two nodes. The second is `OUTSIDE` for a branch that leaves the graph."""
OUTSIDE = -1


@dataclass(eq=False)
class _Equation:
    """The sum of some edges' flows, each with a sign, is `total`."""

    signs: dict[Edge, int]
    total: float


def edge_flows(nodes: list[Node], frequencies: list[float | None]) -> dict[Edge, float]:
    """The flow on each edge that the frequencies determine. Padding has no frequency of its own."""
    leaving = [_edges_from(index, node) for index, node in enumerate(nodes)]
    entering: dict[int, list[Edge]] = defaultdict(list)
    for edge in (edge for edges in leaving for edge in edges):
        entering[edge[1]].append(edge)
    inflows: dict[int, _Equation] = {}
    outflows: dict[int, _Equation] = {}
    for index, frequency in enumerate(frequencies):
        into, out_of = dict.fromkeys(entering[index], 1), dict.fromkeys(leaving[index], 1)
        if frequency is not None:
            outflows[index] = _Equation(out_of, frequency)
            if index:  # The first node is also entered by calls.
                inflows[index] = _Equation(into, frequency)
        elif index and into and out_of and into.keys().isdisjoint(out_of):
            inflows[index] = _Equation(into | dict.fromkeys(out_of, -1), 0)
    solver = _Solver([*inflows.values(), *outflows.values()])
    for outflow in outflows.values():
        if len(outflow.signs) == 2 and all(target in inflows for _, target in outflow.signs):
            lacking = [max(0.0, inflows[target].total) for _, target in outflow.signs]
            if all(lacking):
                solver.settle(next(iter(outflow.signs)), outflow.total * lacking[0] / sum(lacking))
    return solver.flows


def _edges_from(index: int, node: Node) -> list[Edge]:
    edges = [(index, successor) for successor in node.successors]
    if node.flow == FlowControl.CONDITIONAL_BRANCH and len(edges) == 1:
        edges.append((index, OUTSIDE))
    return edges


class _Solver:
    """Removes each edge from its equations as its flow becomes known."""

    def __init__(self, equations: list[_Equation]) -> None:
        self.flows: dict[Edge, float] = {}
        self._equations: dict[Edge, list[_Equation]] = defaultdict(list)
        for equation in equations:
            for edge in equation.signs:
                self._equations[edge].append(equation)
        self._ready = deque(equation for equation in equations if len(equation.signs) == 1)
        self._propagate()

    def settle(self, edge: Edge, flow: float) -> None:
        """Fix one edge's flow, and those that follow from it."""
        self._fix(edge, flow)
        self._propagate()

    def _fix(self, edge: Edge, flow: float) -> None:
        self.flows[edge] = max(0.0, flow)
        for equation in self._equations[edge]:
            equation.total -= equation.signs.pop(edge) * self.flows[edge]
            if len(equation.signs) == 1:
                self._ready.append(equation)

    def _propagate(self) -> None:
        while self._ready:
            equation = self._ready.popleft()
            for edge, sign in list(equation.signs.items()):
                self._fix(edge, equation.total * sign)
