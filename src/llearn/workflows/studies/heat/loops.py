"""Rank a program's loops by the time that is spent in them.

Each sample goes to the nearest loop up its call stack that is in the program's own code. So a loop
has the time of the calls that it makes, but not that of the loops inside it or inside those calls.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from llearn.blocks.anatomy.function import CodeLoop, FunctionCode, HotPath
from llearn.blocks.anatomy.steps import Step
from llearn.core.llvm.symbolizer import InlineStack, Place
from llearn.workflows.studies.heat.functions import Heat, HotFunction, Site

_LEAST_SHARE = 0.005
_SELDOM = 0.15
_MOST_OF_A_LOOP = 0.75


class LoopSource(NamedTuple):
    """Where a loop is written."""

    stack: InlineStack
    """The calls through which it was inlined, and then its own place."""
    lines: frozenset[int]
    """Those of its instructions, in the function that it is written in."""

    @property
    def place(self) -> Place:
        return self.stack[-1]

    def has_the_lines_of(self, other: LoopSource) -> bool:
        """Whether two innermost loops come from one in the source, perhaps in different builds.

        Their first lines may differ, as GCC gives a vector loop only the lines of its body.
        """
        shared, fewer = self.lines & other.lines, min(len(self.lines), len(other.lines))
        is_same_file = Path(self.place.file).name == Path(other.place.file).name
        return is_same_file and len(shared) >= _MOST_OF_A_LOOP * fewer


@dataclass
class Call:
    """The time that one call instruction leads to, outside any further loop."""

    share: float = 0
    callees: dict[HotFunction, float] = field(default_factory=lambda: defaultdict(float))
    """That share, by the function that it called."""


@dataclass(eq=False)
class HotLoop:
    """A loop of machine code, with its shares of the time."""

    function: HotFunction
    code: FunctionCode
    loop: CodeLoop
    own_share: float = 0
    """That of its own instructions."""
    calls: dict[int, Call] = field(default_factory=lambda: defaultdict(Call))
    """By instruction. One that is no call has the kernel's time, as for its page faults."""
    versions: list[HotLoop] = field(default_factory=list)
    """The compiler's other versions of the same loop, such as one for the last few elements."""

    @property
    def share(self) -> float:
        """Its share with that of its calls, in all its versions."""
        in_calls = sum(call.share for call in self.calls.values())
        return self.own_share + in_calls + sum(version.share for version in self.versions)

    @property
    def is_dispatch(self) -> bool:
        return self.loop.graph_loop is None

    @functools.cached_property
    def steps(self) -> list[Step]:
        """Its instructions, without those of inner loops."""
        return self.code.steps(self.loop.own_nodes)

    @functools.cached_property
    def path(self) -> HotPath | None:
        """The way round that holds most time, without detours through blocks that seldom run."""
        blocks = [self.code.steps([node]) for node in self.loop.own_nodes]
        heats = [sum(self.function.heat_at(step.address) for step in block) for block in blocks]
        # That of an instruction in the block where a sample is typically found.
        usual = sum(h * h / len(b) for h, b in zip(heats, blocks, strict=True)) / (sum(heats) or 1)
        least = _SELDOM * usual
        return self.code.hot_path(self.loop, lambda at: self.heat_with_calls(at) - least)

    @property
    def is_flat(self) -> bool:
        """Whether it has a hot path, and that goes through no inner loop."""
        own = {step.address for step in self.steps}
        return self.path is not None and all(step.address in own for step in self.path.steps)

    @functools.cached_property
    def source(self) -> LoopSource | None:
        """Its place. Those of its function's instructions must have been looked up."""
        return loop_source(self.code, self.loop, self.function.places)

    def is_version_of(self, loop: CodeLoop) -> bool:
        """Whether another loop of its function was made from the same one in the source."""
        ours, theirs = self.source, loop_source(self.code, loop, self.function.places)
        if not (ours and theirs and self.loop.nodes.isdisjoint(loop.nodes)):
            return False
        if self.loop.is_innermost and loop.is_innermost:
            return ours.stack[:-1] == theirs.stack[:-1] and ours.has_the_lines_of(theirs)
        return ours.stack == theirs.stack

    def scalar_version(self) -> HotLoop:
        """This loop with its hottest version that is not vectorised in front, if it has one."""
        versions = [replace(self, versions=[]), *self.versions]
        scalar = (v for v in versions if not any(step.is_vector for step in v.steps))
        first = next(scalar, versions[0])
        return replace(first, versions=[version for version in versions if version is not first])

    def heat_with_calls(self, address: int) -> float:
        """An instruction's share, with that of any function which it calls."""
        call = self.calls.get(address)
        return self.function.heat_at(address) + (call.share if call else 0)


def hot_loops(heat: Heat) -> list[HotLoop]:
    """The loops of machine code that take time, hottest first."""
    inclusive: dict[HotFunction, float] = defaultdict(float)
    for stack, share in heat.stacks.items():
        for function in {site.function for site in stack if not site.function.is_library}:
            inclusive[function] += share
    loops: dict[CodeLoop, HotLoop] = {}

    @functools.cache
    def loop_at(site: Site) -> HotLoop | None:
        function = site.function
        code = function.code if inclusive[function] >= _LEAST_SHARE else None
        if code is None or (loop := code.loop_at(site.address)) is None:
            return None
        return loops.setdefault(loop, HotLoop(function, code, loop))

    for stack, share in heat.stacks.items():
        depth, loop = next(
            ((n, found) for n, s in enumerate(stack) if (found := loop_at(s))), (0, None)
        )
        if loop and not depth:
            loop.own_share += share
        elif loop:
            call = loop.calls[loop.function.instruction_at(stack[depth].address)]
            call.share += share
            call.callees[stack[depth - 1].function] += share
    return sorted(loops.values(), key=lambda loop: -loop.share)


def as_written(loops: list[HotLoop]) -> list[HotLoop]:
    """Keep the hottest version of each loop in the source, and give it the others."""
    kept: list[HotLoop] = []
    for loop in loops:
        same = (k for k in kept if k.function is loop.function and k.is_version_of(loop.loop))
        if hotter := next(same, None):
            hotter.versions.append(loop)
        else:
            kept.append(loop)
    return sorted(kept, key=lambda loop: -loop.share)


def loop_source(
    code: FunctionCode, loop: CodeLoop, places: Mapping[int, InlineStack]
) -> LoopSource | None:
    """Find the inlined function that holds a whole loop, and the loop's lines in that.

    The branches that control a loop are on its first line, or else in its body.
    """

    def known(addresses: Iterable[int]) -> list[InlineStack]:
        stacks = (places.get(address, ()) for address in addresses)
        return [stack for stack in stacks if stack and all(place.line for place in stack)]

    body = known(step.address for step in code.steps(sorted(loop.nodes)))
    controls = known(code.control_branches(loop))
    if not body:
        return None
    guides = controls or body
    depth = 0
    while _share_in_frame(guides, guides[0], depth + 1) == 1:
        if _share_in_frame(body, guides[0], depth + 1) < _MOST_OF_A_LOOP:
            break
        depth += 1
    first = min((stack[: depth + 1] for stack in guides), key=lambda stack: stack[-1].line)
    lines = {
        stack[depth].line
        for stack in body
        if _is_in_frame(stack, first, depth) and stack[depth].file == first[-1].file
    }
    return LoopSource(first, frozenset(lines))


def _share_in_frame(stacks: list[InlineStack], model: InlineStack, depth: int) -> float:
    return sum(_is_in_frame(stack, model, depth) for stack in stacks) / len(stacks)


def _is_in_frame(stack: InlineStack, model: InlineStack, depth: int) -> bool:
    """Whether two instructions are in the same inlined call, `depth` calls down."""
    if min(len(stack), len(model)) <= depth:
        return False
    return stack[:depth] == model[:depth] and stack[depth].function == model[depth].function


def inlined_shares(loop: HotLoop) -> list[tuple[InlineStack, float]]:
    """The share of each call that is inlined into a loop, each followed by those inside it.

    A stack ends with the place of the call, under the name of the function that is called.
    """
    depth = len(loop.source.stack) if loop.source else 1
    shares: dict[InlineStack, float] = defaultdict(float)
    for step in loop.steps:
        stack = loop.function.places.get(step.address, ())[depth - 1 :]
        calls = [at._replace(function=callee.function) for at, callee in itertools.pairwise(stack)]
        for length in range(1, len(calls) + 1):
            shares[tuple(calls[:length])] += loop.heat_with_calls(step.address)

    def order(stack: InlineStack) -> list[tuple[float, Place]]:
        return [(-shares[stack[: n + 1]], place) for n, place in enumerate(stack)]

    return [(stack, shares[stack]) for stack in sorted(shares, key=order)]
