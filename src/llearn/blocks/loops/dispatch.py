"""Find a loop that indirect jumps close: a `switch` in a loop, or an interpreter's computed gotos.

Jump tables are not read. An indirect jump is taken to lead to any node that no direct jump reaches.
"""

from collections import defaultdict

from llearn.blocks.loops.graph import Node, reachable

# With this many, each case ends in its own jump, and none need lead back to the first.
_THREADED_JUMPS = 4


def dispatch_nodes(nodes: list[Node]) -> frozenset[int]:
    """The nodes that lead from a case to an indirect jump, if they form a loop."""
    jumps = {index for index, node in enumerate(nodes) if node.jumps_indirectly}
    if not jumps:
        return frozenset()
    predecessors: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        for successor in node.successors:
            predecessors[successor].append(index)
    cases = [index for index in range(1, len(nodes)) if index not in predecessors]
    after_a_case = reachable(cases, lambda index: nodes[index].successors)
    after_the_entry = reachable([0], lambda index: nodes[index].successors)
    again = jumps & after_a_case
    # One switch after another is no loop.
    if again.isdisjoint(after_the_entry) and len(again) < _THREADED_JUMPS:
        return frozenset()
    return frozenset(after_a_case & reachable(again, predecessors.__getitem__))
