"""Judge a real build under the policy by fresh runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.match import FEWEST_PAIRS, LEAST_GAIN, Match
from llearn.policy.speed.result import SpeedResult, StockGain

_FEWEST_STOCK_RUNS = 3
_WORTH_OTHER_FLAGS = 0.02


@dataclass(frozen=True)
class Judge:
    """Fills in a result, by racing real builds against the plain one."""

    plain: bytes
    lane: Lane
    held_out: Lane | None
    result: SpeedResult

    def least_seconds(self, stock_builds: int) -> float:
        """How long the fewest runs take that can judge the policy's build and some stock ones."""
        held_out = self.held_out.seconds if self.held_out else 0
        stock = (1 + stock_builds) * (self.held_out or self.lane).seconds if stock_builds else 0
        return 2 * FEWEST_PAIRS * (self.lane.seconds + held_out) + _FEWEST_STOCK_RUNS * stock

    def judge_policy(self, tuned: bytes, seconds: float) -> float:
        """Decide by the commands that were tuned on, and give the share of their time saved.

        A command that was held out can only veto.
        """
        result, lanes = self.result, [self.lane, *filter(None, [self.held_out])]
        matches = []
        for lane in lanes:
            matches.append(match := Match.run(lane, [self.plain, tuned], seconds / len(lanes)))
            if fault := match.fault(1):
                result.reason = f"A real build with the search's moves {fault}."
                result.commands = []
                return 0
            result.commands += match.by_command(1, is_held_out=lane is self.held_out)
        result.gain = matches[-1].gain(1)
        slower = [each.command for each in result.commands if each.gain.high < 0]
        if not matches[0].is_faster(1):
            result.reason = "Fresh runs did not confirm what the search found."
        elif slower:
            result.reason = f"What the search found makes `{slower[0]}` slower."
        result.is_faster = not result.reason
        return 1 - 1 / (1 + matches[0].gain(1).speedup)

    def judge_stock(self, builds: Mapping[str, bytes], seconds: float) -> None:
        """Time some builds, given by their flags, as the policy's was for its final figure."""
        if not builds:
            return
        result = self.result
        match = Match.run(
            self.held_out or self.lane, [self.plain, *builds.values()], seconds, _FEWEST_STOCK_RUNS
        )
        least = result.gain.low if result.is_faster and result.gain else _WORTH_OTHER_FLAGS
        for number, flags in enumerate(builds, 1):
            if not match.fault(number):
                gain = match.gain(number)
                result.stock.append(
                    StockGain(flags, gain, gain.low > 0 and gain.speedup >= max(least, LEAST_GAIN))
                )
