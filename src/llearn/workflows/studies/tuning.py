"""The stage of a study that searches for a policy."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from llearn.core import Jobs, Project, Toolchain, UserError
from llearn.core.sampling.recording import Recording
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.compile.units import modules_for
from llearn.policy.evaluate.workload import PROGRAM, place
from llearn.policy.file import Goal
from llearn.policy.search.budget import Budget
from llearn.policy.speed.building.programs import program_to_sample
from llearn.policy.tune import TuneSummary, tune_policy
from llearn.workflows.cycles import Cycles

# A study shows what there is to gain. `policy tune` searches for longer.
_FOR_SIZE, _AGAINST_THE_CLOCK = Budget(builds=25), Budget(minutes=2)
_WORD = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s\\'";&|<>()])+""", re.S)
NOT_TIMED = (
    "The policy only lowers LLVM's spill score. To tune against the clock, give --link or record"
    " the link, and put {program} in --run."
)


@dataclass(frozen=True)
class TuningStage:
    """What a study has been asked to tune, if anything."""

    project: Project
    goal: Goal | None
    link: str | None
    run: str | None
    minutes: float | None
    toolchain: Toolchain
    jobs: Jobs

    def check(self) -> None:
        """Refuse what cannot be done, before any time is spent."""
        builds_the_program = self.run is not None and PROGRAM in self.run
        is_timed = self.goal == "speed" and self.run is not None
        if self.link and not (self.goal == "size" or is_timed or builds_the_program):
            remedy = "Add one, or drop --link."
            raise UserError("--link is for --tune size, or --tune speed with --run.", remedy)
        if self.minutes is not None and not self.goal:
            raise UserError("--minutes is for --tune.", "Add that, or drop --minutes.")
        if self.goal and not self.project.llvm_modules():
            raise UserError("--tune is for C and C++, and there is none.", "Drop it.")
        if self.goal:
            modules_for(self.project, self.goal)  # This refuses -O0.
        Budget(minutes=self.minutes)

    def command_to_sample(self, folder: Path) -> str | None:
        """The user's command. If it has a place for the program, that is built in a folder."""
        if self.run is None or PROGRAM not in self.run:
            return self.run
        project, linker = choose_link(self.project, self.link, None, self.toolchain)
        if not linker:
            cause = "--run has {program}, and no link of these sources is recorded."
            raise UserError(cause, "Add --link, or name a program that you have built.")
        program = program_to_sample(project, linker, self.toolchain, self.jobs)
        return self.run.replace(PROGRAM, shlex.quote(str(place(program, folder))))

    def command_to_time(self, recording: Recording | None) -> str | None:
        """The user's command with `{program}` in it, if the policy is to be tuned by that."""
        if self.goal != "speed" or self.run is None or not recording:
            return None
        if PROGRAM in self.run:
            return self.run
        if not choose_link(self.project, self.link, None, self.toolchain)[1]:
            return None
        shares = dict.fromkeys(recording.images, 0.0)
        for (frame, *_), share in recording.stacks.items():
            shares[frame.image] = shares.get(frame.image, 0) + share
        hottest = max(recording.images, key=shares.__getitem__)

        def in_place_of(word: re.Match[str]) -> str:
            found = shutil.which("".join(shlex.split(word[0])))
            return PROGRAM if found and str(Path(found).resolve()) == hottest else word[0]

        command = _WORD.sub(in_place_of, self.run)
        if command == self.run and self.link:
            cause = f"Most of the time is in {hottest}, which --run does not name."
            raise UserError(cause, "Put {program} in --run, where the linked program goes.")
        return command if command != self.run else None

    def search_by_clock(self, policy: Path, command: str) -> TuneSummary | str:
        """Tune by a command. If it was only meant to be sampled and does not suit, say why."""
        try:
            return self.search(policy, command)
        except UserError as error:
            if self.link or command == self.run:
                raise
            return f"The policy only lowers LLVM's spill score. {error.cause} {error.remedy}"

    def search(self, policy: Path, command: str | None = None) -> TuneSummary:
        """Tune for the goal or, with a command, against the clock."""
        assert self.goal
        budget = _AGAINST_THE_CLOCK if command else _FOR_SIZE if self.goal == "size" else None
        return tune_policy(
            self.project,
            self.goal,
            policy,
            self.toolchain,
            self.jobs,
            budget=Budget(minutes=self.minutes) or budget,
            link=self.link,
            runs=[command] if command else [],
            predictor=Cycles(self.toolchain),
        )
