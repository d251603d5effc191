"""Judge a real build under the policy by fresh runs, and say what the search found."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from llearn.policy.evaluate.gain import Gain
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.match import LEAST_GAIN, CommandGain, Match


@dataclass(frozen=True)
class Decision:
    """A move that the search kept."""

    function: str
    text: str
    gain: float
    """The share of the program's time that it saved when the search confirmed it."""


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
        """A table's rows: the build, the times before and after, the gain, its interval, the command."""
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


@dataclass(frozen=True)
class Judge:
    """Fills in a result, by racing real builds against the plain one."""

    plain: bytes
    lane: Lane
    held_out: Lane | None
    result: SpeedResult

    def seconds_of_a_turn(self, stock_builds: int) -> float:
        """How long it takes to run the policy's build and some stock ones once against the plain."""
        held_out = self.held_out.seconds if self.held_out else 0
        stock = (1 + stock_builds) * (self.held_out or self.lane).seconds if stock_builds else 0
        return 2 * (self.lane.seconds + held_out) + stock

    def judge_policy(self, tuned: bytes, seconds: float) -> None:
        """Decide by the commands that were tuned on. One that was held out can only overrule them."""
        result, lanes = self.result, [self.lane, *filter(None, [self.held_out])]
        matches = []
        for lane in lanes:
            matches.append(match := Match.run(lane, [self.plain, tuned], seconds / len(lanes)))
            if fault := match.fault(1):
                result.reason = f"A real build with the search's moves {fault}."
                result.commands = []
                return
            result.commands += match.by_command(1, is_held_out=lane is self.held_out)
        result.gain = matches[-1].gain(1)
        slower = [each.command for each in result.commands if each.gain.high < 0]
        if not matches[0].is_faster(1):
            result.reason = "Fresh runs did not confirm what the search found."
        elif slower:
            result.reason = f"What the search found makes `{slower[0]}` slower."
        result.is_faster = not result.reason

    def judge_stock(self, builds: Mapping[str, bytes], seconds: float) -> None:
        """Time some builds, given by their flags, as the policy's was for its final figure."""
        if not builds:
            return
        result = self.result
        match = Match.run(self.held_out or self.lane, [self.plain, *builds.values()], seconds)
        least = result.gain.low if result.is_faster and result.gain else 0
        for number, flags in enumerate(builds, 1):
            if not match.fault(number):
                gain = match.gain(number)
                result.stock.append(
                    StockGain(flags, gain, gain.low > 0 and gain.speedup >= max(least, LEAST_GAIN))
                )
