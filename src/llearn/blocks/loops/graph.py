"""The control-flow graph of machine code."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic

from llearn.blocks.extract.cut import NEVER_FALLS_THROUGH, PADDING
from llearn.blocks.extract.routine import Routine

JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
# What follows a call of one of these is unrelated code. Go's `morestack` restarts its caller.
_NEVER_RETURNS = re.compile(
    r"(_{0,2}(abort|exit|Exit|quick_exit|pthread_exit|(sig)?longjmp(_chk)?|assert_(perror_)?fail"
    r"|(stack_)?chk_fail|fortify_fail|Unwind_Resume|cxa_(re)?throw\w*|cxa_bad_\w+|verrx?|errx?)"
    r"|_ZSt\d+__throw_\w+|_ZSt9terminatev|std::__throw_.*|_ZN4core9panicking\w+"
    r"|runtime\.(panic|gopanic|goPanic|throw|morestack).*)([@.].*)?"
)


@dataclass(slots=True)
class Node:
    """Straight-line code, of which only the last instruction may jump, call or return."""

    start: int
    end: int
    last: iced.Instruction | None
    """The last instruction, if it is of those kinds."""
    taken: int | None = None
    """The index of the node that its jump goes to, if that is in the graph."""
    following: int | None = None
    """The index of the node that it falls through to."""

    @property
    def flow(self) -> int:
        return int(FlowControl.NEXT if self.last is None else self.last.flow_control)

    @property
    def successors(self) -> list[int]:
        return [index for index in (self.following, self.taken) if index is not None]

    @property
    def jumps_indirectly(self) -> bool:
        """Whether it ends in a jump such as a switch's. One through `%rip` is a tail call."""
        if self.last is None or self.last.flow_control != FlowControl.INDIRECT_BRANCH:
            return False
        return not self.last.is_ip_rel_memory_operand


def jump_target(instruction: iced.Instruction) -> int | None:
    """Where a direct jump goes. None if it changes nothing, or is yet to be linked."""
    target = int(instruction.near_branch_target)
    if instruction.flow_control not in JUMPS:
        return None
    return target if target != instruction.next_ip or instruction.is_jmp_short else None


def may_loop(routine: Routine, start: int, end: int) -> bool:
    """Whether some code jumps backwards or indirectly. That is quicker than building its graph."""
    for instruction in routine.decoder(start, end):
        flow = instruction.flow_control
        if flow == FlowControl.INDIRECT_BRANCH and not instruction.is_ip_rel_memory_operand:
            return True
        if flow in JUMPS and start <= instruction.near_branch_target <= instruction.ip:
            return True
    return False


def build_graph(routine: Routine, start: int, end: int) -> list[Node]:
    """The nodes between two addresses, in order. Padding that nothing reaches is left out."""
    is_instruction = bytearray(end - start)
    lasts: dict[int, iced.Instruction] = {}
    for instruction in routine.decoder(start, end):
        is_instruction[instruction.ip - start] = True
        if instruction.flow_control != FlowControl.NEXT:
            lasts[instruction.next_ip] = instruction
    targets = {target for last in lasts.values() if (target := jump_target(last)) is not None}
    markers = (*routine.markers, *routine.markers.values())
    leaders = {
        address
        for address in (start, *targets, *markers, *routine.functions_between(start, end))
        if start <= address < end and is_instruction[address - start]
    }
    nodes: list[Node] = []
    low, is_reached = start, False
    for high in sorted({*leaders, *lasts, end} - {start}):
        if is_reached:
            nodes[-1].following = len(nodes)
        elif low not in leaders:
            code = (i.ip for i in routine.decoder(low, high) if i.mnemonic not in PADDING)
            low = next(code, high)
        if low < high:
            nodes.append(Node(low, high, lasts.get(high)))
            is_reached = _falls_through(nodes[-1], routine)
        low = high
    indices = {node.start: index for index, node in enumerate(nodes)}
    for node in nodes:
        if node.last is not None and (target := jump_target(node.last)) is not None:
            node.taken = indices.get(target)
    return nodes


def reachable(starts: Iterable[int], neighbours: Callable[[int], list[int]]) -> set[int]:
    """Some nodes, and all that their neighbours lead to."""
    reached = set(starts)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _falls_through(node: Node, routine: Routine) -> bool:
    if node.last is None:
        return node.end not in routine.entries
    if node.flow in CALLS:
        name = routine.callee(node.last)
        if node.end in routine.entries or _NEVER_RETURNS.fullmatch(name):
            return False
        return routine.returns(routine.symbols.addresses.get(name, node.last.near_branch_target))
    return node.flow not in NEVER_FALLS_THROUGH and node.last.mnemonic != Mnemonic.INT3
