"""Find a graph's loops, and how they nest.

A depth-first search finds the back edges: those that go to a node that is still being visited. That
node is a header. Its loop is the nodes under it in the search that lead to one of its back edges.
If the header is the only way in, this is its natural loop.
"""

from collections import defaultdict
from dataclasses import dataclass

from llearn.blocks.loops.graph import Node


@dataclass
class GraphLoop:
    """A loop, as indices of nodes."""

    header: int
    body: list[int]
    """Its nodes, with those of inner loops. An edge to a later one here is a back edge."""
    depth: int
    """1 for an outermost loop."""
    has_inner_loops: bool = False
    is_irreducible: bool = False
    """Whether a direct jump enters it elsewhere than at its header."""
    has_unseen_paths: bool = False
    """Whether it is entered from code that no direct jump reaches, such as a switch's cases."""


@dataclass
class _Search:
    """A depth-first search of the whole graph, which starts again at each node not yet reached."""

    entered: list[int]
    left: list[int]
    """The times at which each node was entered and left."""
    roots: list[int]
    """The node from which the search reached each one."""

    def is_under(self, node: int, ancestor: int) -> bool:
        return self.entered[ancestor] <= self.entered[node] < self.left[ancestor]


def find_graph_loops(nodes: list[Node], entry: int = 0) -> list[GraphLoop]:
    """The loops of a graph that is entered at a given node, each before those inside it."""
    predecessors: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        for successor in node.successors:
            predecessors[successor].append(index)
    unreached = [index for index in range(len(nodes)) if index not in predecessors]
    search = _search(nodes, [entry, *unreached, *range(len(nodes))] if nodes else [])
    loops: list[GraphLoop] = []
    innermost: dict[int, GraphLoop] = {}
    for header in sorted(predecessors, key=search.entered.__getitem__):
        latches = [index for index in predecessors[header] if search.is_under(index, header)]
        if not latches:
            continue
        outer = innermost.get(header)
        loop = GraphLoop(header, [], outer.depth + 1 if outer else 1)
        _fill(loop, latches, predecessors, search)
        if outer:
            outer.has_inner_loops = True
        innermost |= dict.fromkeys(loop.body, loop)
        loops.append(loop)
    return loops


def _fill(
    loop: GraphLoop, latches: list[int], predecessors: dict[int, list[int]], search: _Search
) -> None:
    """Gather a loop's body by walking back from the sources of its back edges."""
    body, pending = {loop.header}, list(latches)
    while pending:
        index = pending.pop()
        if index in body:
            continue
        if search.is_under(index, loop.header):
            body.add(index)
            pending += predecessors[index]
        elif search.roots[index] == search.roots[loop.header]:
            loop.is_irreducible = True
        else:
            loop.has_unseen_paths = True
    loop.body = sorted(body, key=search.left.__getitem__)


def _search(nodes: list[Node], starts: list[int]) -> _Search:
    search = _Search([0] * len(nodes), [0] * len(nodes), [0] * len(nodes))
    clock = 0
    for root in starts:
        pending = [(root, False)]
        while pending:
            index, is_done = pending.pop()
            clock += 1
            if is_done:
                search.left[index] = clock
            elif not search.entered[index]:
                search.entered[index], search.roots[index] = clock, root
                pending.append((index, True))
                pending += [(successor, False) for successor in nodes[index].successors]
    return search
