"""Set builds under a policy beside stock clang's."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from llearn.core.llvm.elf import STT_FUNC
from llearn.core.statistics.bootstrap import interval_of, resampled_means
from llearn.policy.compile.builder import Build
from llearn.policy.compile.lto import LinkBuild
from llearn.policy.compile.objects import Elf
from llearn.policy.evaluate.memory import KINDS, Memory
from llearn.policy.file import Goal
from llearn.policy.plugin.report import AllocationCost, Report
from llearn.policy.search.objectives.spill_cost import log_ratio

_RESAMPLES = 2000
_PROGRAM, _LINKERS_SHARE = "linked program", "libraries, less what the linker drops"
# ThinLTO gives a static function that other modules import a suffix, which changes with the code.
_THIN_LTO_SUFFIX = re.compile(r"\.llvm\.\d+$")


class Pair(NamedTuple):
    """A figure by default, and under the policy."""

    before: float
    after: float

    @property
    def saving(self) -> float:
        """The share of the figure that the policy saves."""
        return 1 - self.after / self.before if self.before else 0

    @classmethod
    def sum_of(cls, pairs: Sequence[Pair]) -> Pair:
        """Add up the figures before, and the figures after."""
        return cls(sum(pair.before for pair in pairs), sum(pair.after for pair in pairs))

    def less(self, other: Pair) -> Pair:
        """What is left of both figures without another pair's."""
        return Pair(self.before - other.before, self.after - other.after)


@dataclass(frozen=True)
class FunctionChange:
    """One function. A size of 0 means that it was inlined away."""

    module: str
    name: str
    text: Pair
    allocated: Pair | None = None
    score: Pair | None = None
    spill_cost: Pair | None = None
    spills: bool = False
    """Whether it spills by default."""


@dataclass(frozen=True)
class ModuleChange:
    """One object, or the linked program."""

    name: str
    allocated: Pair
    text: Pair

    @classmethod
    def of(cls, name: str, before: bytes, after: bytes) -> ModuleChange:
        """Weigh two ELF files."""
        old, new = Elf(before).size(), Elf(after).size()
        return cls(name, Pair(old.allocated, new.allocated), Pair(old.text, new.text))

    @classmethod
    def sum_of(cls, name: str, modules: Sequence[ModuleChange]) -> ModuleChange:
        """Add up several objects."""
        allocated, text = [m.allocated for m in modules], [m.text for m in modules]
        return cls(name, Pair.sum_of(allocated), Pair.sum_of(text))


@dataclass(frozen=True)
class MemoryChange:
    """The bytes that one kind of content takes in a linked program, or that all kinds take."""

    name: str
    flash: Pair
    ram: Pair


@dataclass(frozen=True)
class Image:
    """A linked program's flash and RAM. The parts add up to the total."""

    parts: list[MemoryChange]
    total: MemoryChange

    @classmethod
    def of(cls, before: bytes, after: bytes) -> Image:
        """Weigh two linked ELF files."""
        old, new = Memory.of(before), Memory.of(after)
        parts = []
        for kind, caption in KINDS.items():
            flash, ram = Pair(old.flash[kind], new.flash[kind]), Pair(old.ram[kind], new.ram[kind])
            if any(flash + ram):
                parts.append(MemoryChange(caption, flash, ram))
        flash, ram = Pair.sum_of([p.flash for p in parts]), Pair.sum_of([p.ram for p in parts])
        return cls(parts, MemoryChange(_PROGRAM, flash, ram))


@dataclass(frozen=True)
class Baseline:
    """The same program from a stock compiler."""

    compiler: str
    flags: str
    flash: int = 0
    """Without a link, the allocated bytes of the objects."""
    ram: int | None = None


class Frame(NamedTuple):
    """A function's stack frame."""

    function: str
    size: int


class WorstFrames(NamedTuple):
    """The largest stack frame by default, and under the policy."""

    before: Frame
    after: Frame


@dataclass(frozen=True)
class Mean:
    """A geometric mean of ratios, as a saving, with its 95% interval."""

    saving: float
    low: float
    high: float
    wins: int
    losses: int
    count: int

    @classmethod
    def of(cls, groups: Sequence[Sequence[Pair]], seed: int = 0) -> Mean | None:
        """Average the ratios in some groups, such as projects, if there are any.

        The interval resamples the groups, and then the items in each.
        """
        logs = [
            np.array([log_ratio(p.after, p.before) for p in group]) for group in groups if group
        ]
        if not logs:
            return None
        random, every = np.random.default_rng(seed), np.concatenate(logs)
        means = np.array([resampled_means(group, _RESAMPLES, random) for group in logs])
        drawn_groups = random.integers(len(logs), size=means.shape)
        drawn_means = means[drawn_groups, random.integers(_RESAMPLES, size=means.shape)]
        sizes = np.array([len(group) for group in logs])[drawn_groups]
        least, most = interval_of(np.average(drawn_means, axis=0, weights=sizes))
        # Adding 0 turns -0.0 into 0.0.
        saving, low, high = -np.expm1([every.mean(), most, least]) + 0.0
        wins, losses = int((every < -1e-9).sum()), int((every > 1e-9).sum())
        return cls(float(saving), float(low), float(high), wins, losses, len(every))


@dataclass
class Comparison:
    """One project, built both ways."""

    project: str
    goal: Goal
    modules: list[ModuleChange] = field(default_factory=list)
    """Under LTO there are none, since only the link makes machine code."""
    functions: list[FunctionChange] = field(default_factory=list)
    linked: ModuleChange | None = None
    lost: list[str] = field(default_factory=list)
    """Exported symbols that are not weak, and unwind tables, that the policy's objects lack."""
    image: Image | None = None
    baselines: list[Baseline] = field(default_factory=list)
    frames_before: dict[str, int] = field(default_factory=dict)
    """The bytes of each function's stack frame."""
    frames_after: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, before: Build, after: Build) -> None:
        """Take in both builds of one module."""
        self.modules.append(ModuleChange.of(name, before.output, after.output))
        self.lost += sorted(Elf(before.output).interface() - Elf(after.output).interface())
        old, new = (Elf(build.output).function_sizes() for build in (before, after))
        for function in dict.fromkeys([*old, *new]):
            text = Pair(old.get(function, 0), new.get(function, 0))
            scores = (before.report.scores.get(function), after.report.scores.get(function))
            self.functions.append(_function_change(name, function, text, *scores))

    def add_program(self, before: bytes, after: bytes) -> None:
        """Take in both linked programs, after any modules. With none, take their functions too."""
        self.linked = ModuleChange.of(_PROGRAM, before, after)
        old, new = _linked_functions(before), _linked_functions(after)
        self.image = Image.of(before, after)
        if not self.modules:
            self.functions = [
                FunctionChange(_PROGRAM, name, Pair(old[name], new[name]))
                for name in {**old, **new}
            ]

    def add_link(self, before: LinkBuild, after: LinkBuild) -> None:
        """Take in both builds of a program whose code is made in the link."""
        self.add_program(before.program, after.program)
        self.add_frames(before.report, after.report)
        old, new = before.report.scores, after.report.scores
        self.functions = [
            _function_change(_PROGRAM, each.name, each.text, old.get(each.name), new.get(each.name))
            for each in self.functions
        ]

    def add_frames(self, before: Report, after: Report) -> None:
        """Take in the stack frames of both builds of one module, or of one link."""
        for frames, report in ((self.frames_before, before), (self.frames_after, after)):
            for name, cost in report.scores.items():
                frames[name] = max(cost.frame, frames.get(name, 0))

    @property
    def has_results(self) -> bool:
        """Whether anything was built both ways."""
        return bool(self.modules or self.linked)

    @property
    def total(self) -> ModuleChange:
        """The linked program if there is one, or else the sum of the objects."""
        return self.linked or ModuleChange.sum_of("all objects", self.modules)

    def module_rows(self, most: int | None = None) -> list[ModuleChange]:
        """The modules that shrank most, and then rows with which they add up to the total."""
        rows = sorted(self.modules, key=lambda m: m.allocated.after - m.allocated.before)
        # A row for one other module would take the room of that module's own.
        if most is not None and len(rows) > most + 1:
            rows[most:] = [ModuleChange.sum_of(f"{len(rows) - most:,} other modules", rows[most:])]
        if self.linked and rows:
            objects = ModuleChange.sum_of("", self.modules)
            allocated = self.linked.allocated.less(objects.allocated)
            rows.append(
                ModuleChange(_LINKERS_SHARE, allocated, self.linked.text.less(objects.text))
            )
        return rows

    @property
    def flash(self) -> Pair:
        """The figure that baselines are set against: flash bytes, or those of all the objects."""
        return self.image.total.flash if self.image else self.total.allocated

    def against(self, baseline: Baseline) -> Pair:
        """A stock build's bytes, and the policy's."""
        return Pair(baseline.flash, self.flash.after)

    @property
    def better_baselines(self) -> list[Baseline]:
        """The stock builds that are smaller than the policy's, from the smallest."""
        smaller = (each for each in self.baselines if each.flash < self.flash.after)
        return sorted(smaller, key=lambda each: each.flash)

    def verdict(self) -> str:
        """A sentence on how the policy's build stands against the best stock build, if any."""
        if not self.baselines:
            return ""
        best = min(self.baselines, key=lambda each: each.flash)
        build, ours = f"{best.compiler} with {best.flags}", self.flash.after
        if best.flash < ours:
            margin = f"{ours - best.flash:,} bytes ({Pair(ours, best.flash).saving:.1%})"
            return f"A stock build beats the policy, by {margin}: {build}."
        if best.flash == ours:
            return f"The policy only equals the best stock build: {build}."
        margin = f"{best.flash - ours:,} bytes ({self.against(best).saving:.1%})"
        return f"The policy beats the best stock build, by {margin}."

    @property
    def worst_frames(self) -> WorstFrames | None:
        """The largest stack frame of each build, if frames are known for both."""
        if not (self.frames_before and self.frames_after):
            return None
        return WorstFrames(_worst_frame(self.frames_before), _worst_frame(self.frames_after))

    @property
    def grown(self) -> int:
        """How many modules are larger."""
        return sum(module.allocated.saving < 0 for module in self.modules)

    def pairs(self, measure: str) -> list[Pair]:
        """Modules' `allocated` or `text`, or the `score` or `spill_cost` of spilling functions."""
        if measure in ("allocated", "text"):
            modules = self.modules or filter(None, [self.linked])
            return [getattr(module, measure) for module in modules]
        return [getattr(function, measure) for function in self.functions if function.spills]

    def means(self) -> dict[str, Mean]:
        """The geometric mean of each measure that the goal is judged by."""
        return means_of([self])


MEASURES = {"size": ("allocated", "text"), "speed": ("spill_cost", "score")}
CAPTIONS = {
    "allocated": "allocated bytes",
    "text": ".text",
    "spill_cost": "spill and copy cost",
    "score": "LLVM's score",
}


def means_of(comparisons: Sequence[Comparison], seed: int = 0) -> dict[str, Mean]:
    """Geometric means over several projects, for each measure that has any items."""
    measures = MEASURES[comparisons[0].goal] if comparisons else ()
    means = {name: Mean.of([c.pairs(name) for c in comparisons], seed) for name in measures}
    return {name: mean for name, mean in means.items() if mean}


def _worst_frame(frames: dict[str, int]) -> Frame:
    # Sorted, so that of equal frames both builds name the same one.
    return Frame(*max(sorted(frames.items()), key=lambda item: item[1]))


def _linked_functions(program: bytes) -> Counter[str]:
    """The code bytes under each name. Static functions of one name are added together."""
    sizes: Counter[str] = Counter()
    for symbol in Elf(program).symbols():
        if symbol.type == STT_FUNC and symbol.section:
            sizes[_THIN_LTO_SUFFIX.sub("", symbol.name)] += symbol.size
    return sizes


def _function_change(
    module: str, name: str, text: Pair, old: AllocationCost | None, new: AllocationCost | None
) -> FunctionChange:
    if not (old and new):
        return FunctionChange(module, name, text)
    score, cost = Pair(old.score, new.score), Pair(old.spill_cost, new.spill_cost)
    return FunctionChange(module, name, text, None, score, cost, old.spills > 0 and old.calls != 0)
