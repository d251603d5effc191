"""Train the model that orders the moves of `tune --run`, on searches of the programs in speed/.

    python benchmarks/train_move_model.py SOURCES TRIALS -o MODEL [--minutes N]

SOURCES is as for speedups.py, whose held-out programs this leaves out. Each search's trials are
kept in the folder TRIALS, and a search whose file is there is not run again. This also prints how
well models order the moves of a program that they have not seen.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import msgspec
from speed_programs import SpeedProgram, speed_programs

from llearn.core import Project, find_toolchain
from llearn.policy import Budget, tune_policy
from llearn.policy.speed.moves.ranking import MoveModel, TriedMove

FIRST = 10


def search(program: SpeedProgram, baseline: str, minutes: float) -> list[TriedMove]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        flags = program.flags_with_profile(scratch) if baseline == "profile" else ["-O3"]
        return tune_policy(
            Project.open(program.database(flags, scratch), confined=False),
            "speed",
            scratch / "policy.json",
            find_toolchain(),
            budget=Budget(minutes=minutes),
            link=program.link(flags),
            runs=[f"{{program}} {program.tuning}"],
        ).tried


def best_of_first(tried: list[TriedMove], model: MoveModel) -> float:
    """The greatest gain among the moves that a model would try first."""
    return max(move.gain for move in sorted(tried, key=model.promise, reverse=True)[:FIRST])


def cross_validate(trials: dict[str, list[TriedMove]]) -> None:
    by_share, by_model, best = [], [], []
    for name, own in trials.items():
        others = [move for other, moves in trials.items() if other != name for move in moves]
        by_share.append(best_of_first(own, MoveModel([], [])))
        by_model.append(best_of_first(own, MoveModel.fit(others)))
        best.append(max(move.gain for move in own))
    print(
        f"The best move saves {statistics.fmean(best):.1%} on average. That of the first {FIRST}:"
    )
    print(
        f"{statistics.fmean(by_model):.1%} by the model, {statistics.fmean(by_share):.1%} by share"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("trials", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=1)
    arguments = parser.parse_args()
    arguments.trials.mkdir(parents=True, exist_ok=True)
    trials: dict[str, list[TriedMove]] = {}
    for program in speed_programs(arguments.sources):
        for baseline in () if program.held_out else ("o3", "profile"):
            file = arguments.trials / f"{program.name}-{baseline}.json"
            if not file.exists():
                file.write_bytes(msgspec.json.encode(search(program, baseline, arguments.minutes)))
            if tried := msgspec.json.decode(file.read_bytes(), type=list[TriedMove]):
                trials.setdefault(program.name, []).extend(tried)
    cross_validate(trials)
    model = MoveModel.fit([move for tried in trials.values() for move in tried])
    arguments.output.write_bytes(msgspec.json.encode(model) + b"\n")


if __name__ == "__main__":
    main()
