"""What tuning against the clock found, as data and in words."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from llearn.core import Toolchain
from llearn.policy.evaluate.gain import Gain
from llearn.policy.evaluate.match import CommandGain
from llearn.policy.speed.racing.target import Kept, Target

_MANGLED = re.compile(r"\b_Z[\w.$]+")
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Decision:
    """A move that the search kept."""

    function: str
    text: str
    gain: float
    """The share of the plain program's time that it saves, as far as the search could tell."""


@dataclass(frozen=True)
class StockGain:
    """What stock flags gain, without a policy."""

    flags: str
    gain: Gain
    gains_as_much: bool


@dataclass
class SpeedResult:
    """The outcome of tuning against the clock."""

    is_faster: bool = False
    """If not, the policy changes nothing."""
    gain: Gain | None = None
    """The final figure: on the held-out command, or else over all. None if nothing was changed."""
    reason: str = ""
    """Why the policy changes nothing, if so."""
    commands: list[CommandGain] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    stock: list[StockGain] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)
    """The functions that were searched, with their shares of the plain program's time."""
    timed: int = 0
    """How many trials were timed."""
    dropped: dict[str, int] = field(default_factory=dict)
    """How many others there were, by why each was dropped."""
    seconds: float = 0

    def timed_builds(self) -> list[tuple[str, ...]]:
        """A table's rows: the build, its two times, the gain, its interval and the command."""
        rows = [("tuned", each.gain, each.label) for each in self.commands]
        label = "held out" if any(each.is_held_out for each in self.commands) else ""
        rows += [(each.flags, each.gain, label) for each in self.stock]
        return [
            (
                build,
                f"{g.before:#.4g} s",
                f"{g.after:#.4g} s",
                f"{g.speedup:z.1%}",
                g.interval,
                label,
            )
            for build, g, label in rows
        ]

    def sentences(self) -> list[str]:
        """The verdict, what stock flags would do, and what became of the trials."""
        if self.is_faster and self.gain:
            where = " on the held-out command" if self.commands[-1].is_held_out else ""
            said = [f"The program is {self.gain.speedup:.1%} faster{where} ({self.gain.interval})."]
            if self.gain.is_within_noise:
                said = [
                    f"It is faster on what it was tuned on, but{where} any gain is within noise."
                ]
        else:
            said = [f"{self.reason} The policy keeps LLVM's own decisions."]
        if free := next((each for each in self.stock if each.gains_as_much), None):
            amount = "about as much or more" if self.is_faster else f"{free.gain.speedup:.1%}"
            sentence = (
                f"Without llearn, {free.flags} gains {amount}. Build with that, and tune again."
            )
            if "-fprofile-use" in free.flags:
                sentence += " Its profile is from a run of a build with -fprofile-generate."
            said.append(sentence)
        dropped = "".join(f", {count:,} {reason}" for reason, count in self.dropped.items())
        if self.timed or dropped:
            said.append(f"In {self.seconds:.0f} s, {self.timed:,} trials were timed{dropped}.")
        return said


def decisions_of(targets: Sequence[Target], saved: float, toolchain: Toolchain) -> list[Decision]:
    """The moves that were kept, the best first. Those that were only timed together are one.

    Their gains add up to no more than `saved`, the share of the time that fresh runs confirmed.
    """
    groups: dict[object, list[tuple[str, Kept]]] = defaultdict(list)
    for target in sorted(targets, key=lambda target: -target.share):
        for kept in target.progress.kept.values():
            groups[id(kept) if kept.group is None else kept.group].append(
                (target.function.name, kept)
            )
    texts = (f"{name} {kept.text}" for group in groups.values() for name, kept in group)
    names = toolchain.demangle(_MANGLED.findall(" ".join(texts)), short=True)

    def listed(items: list[str]) -> str:
        unique = list(
            dict.fromkeys(_MANGLED.sub(lambda found: names[found[0]], each) for each in items)
        )
        more = len(unique) - _NAMES_SHOWN
        return ", ".join(unique[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")

    scale = min(saved / sum(kept.gain for group in groups.values() for _, kept in group), 1)
    decisions = (
        Decision(
            listed([name for name, _ in group]),
            listed([kept.text for _, kept in group]),
            scale * sum(kept.gain for _, kept in group),
        )
        for group in groups.values()
    )
    return sorted(decisions, key=lambda decision: -decision.gain)
