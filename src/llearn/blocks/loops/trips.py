"""Count the trips round a loop, and choose some of them. A trip is a list of nodes' indices.

A trip starts at the header and takes no back edge but its last. So the edges that it may take form
no cycle, and one pass over the body counts the trips or finds the best few, however many there are.
"""

import math
from collections.abc import Callable

from llearn.blocks.loops.flows import OUTSIDE, Edge
from llearn.blocks.loops.graph import Node
from llearn.blocks.loops.nesting import GraphLoop

type Trip = tuple[int, ...]
type _Tail = tuple[int, _Tail] | None
_NEXT_TO_NOTHING = 1e-9
_NEVER = 1e6
"""The cost of an edge that is never taken. It is finite, so that such trips still have an order."""


class Trips:
    """The trips round one loop."""

    def __init__(self, loop: GraphLoop, nodes: list[Node]) -> None:
        self._loop, self._nodes = loop, nodes
        self._onward: dict[int, list[int]] = {}
        """For each node on some trip, the next nodes. Every node comes after those it leads to."""
        for index in loop.body:
            successors = nodes[index].successors
            if onward := [s for s in successors if s in self._onward or s == loop.header]:
                self._onward[index] = onward
        self.count = int(self._sum_of_products(lambda _: 1))

    def by_length(self, lengths: dict[int, int], most: int) -> list[Trip]:
        """All trips or, if there are too many, the shortest and the longest, by length."""
        if self.count <= most:
            return self._cheapest(lambda edge: lengths[edge[0]], most)
        shortest = self._cheapest(lambda edge: lengths[edge[0]], most)
        longest = self._cheapest(lambda edge: -lengths[edge[0]], most // 2)
        shortest = [trip for trip in shortest if trip not in longest]
        return [*shortest[: most - len(longest)], *reversed(longest)]

    def heaviest(self, weights: dict[int, float]) -> Trip:
        """The trip whose nodes weigh most in all and, of equal ones, the one with fewest nodes."""
        return self._cheapest(lambda edge: _NEXT_TO_NOTHING - weights[edge[0]], 1)[0]

    def by_share(self, flows: dict[Edge, float], most: int) -> dict[Trip, float]:
        """The most frequent trips, each with its share of all trips. Empty if that is unknown.

        Branches are taken to be independent of each other.
        """
        chances = self._chances(flows)
        total = self._sum_of_products(chances.__getitem__) if chances else 0
        if not total:
            return {}
        trips = self._cheapest(lambda e: -math.log(chances[e]) if chances[e] else _NEVER, most)
        return {trip: math.prod(chances[edge] for edge in edges_of(trip)) / total for trip in trips}

    def _chances(self, flows: dict[Edge, float]) -> dict[Edge, float]:
        """Each edge's probability, leaving aside the edges that go round an inner loop again."""
        chances, body = {}, set(self._loop.body)
        for index, onward in self._onward.items():
            successors = self._nodes[index].successors
            if len(successors) == 1 and (index, OUTSIDE) not in flows:
                chances[index, onward[0]] = 1.0
                continue
            if any((index, successor) not in flows for successor in successors):
                return {}
            exits = [successor for successor in (*successors, OUTSIDE) if successor not in body]
            total = sum(flows.get((index, successor), 0) for successor in (*onward, *exits))
            chances |= {(index, s): flows[index, s] / total if total else 0 for s in onward}
        return chances

    def _sum_of_products(self, weight: Callable[[Edge], float]) -> float:
        """Over all trips, the sum of the product of each one's edges' weights."""
        header = self._loop.header
        sums: dict[int, float] = {}
        for index, onward in self._onward.items():
            sums[index] = sum(weight((index, s)) * (1 if s == header else sums[s]) for s in onward)
        return sums[header]

    def _cheapest(self, cost: Callable[[Edge], float], most: int) -> list[Trip]:
        """The trips whose edges cost least in all, in that order."""
        header = self._loop.header
        best: dict[int, list[tuple[float, _Tail]]] = {}
        for index, onward in self._onward.items():
            tails: list[tuple[float, _Tail]] = []
            for successor in onward:
                step = cost((index, successor))
                rests = [(0.0, None)] if successor == header else best[successor]
                tails += [(step + total, (index, rest)) for total, rest in rests]
            best[index] = sorted(tails, key=lambda tail: tail[0])[:most]
        return [_unlinked(tail) for _, tail in best[header]]


def edges_of(trip: Trip) -> list[Edge]:
    """The edges of a trip, with the one back to its start."""
    return list(zip(trip, (*trip[1:], trip[0]), strict=True))


def _unlinked(tail: _Tail) -> Trip:
    indices = []
    while tail:
        index, tail = tail
        indices.append(index)
    return tuple(indices)
