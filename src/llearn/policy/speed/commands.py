"""Check that the user's commands can judge a build, and get ready to time them."""

from collections.abc import Sequence

from llearn.core import UserError
from llearn.core.sampling.sampler import build_sampler
from llearn.policy.evaluate.lane import Lane
from llearn.policy.evaluate.workload import Workload
from llearn.policy.search.tuning import Tuning

_SHORTEST_RUN_SECONDS = 0.01


def lane_for(commands: Sequence[str], plain: bytes, tuning: Tuning) -> Lane:
    """Run the plain program, and refuse a command that could not judge another."""
    sampler, notes = build_sampler(tuning.builder.toolchain), tuning.notes
    (folder := tuning.checkpoint.folder / "runs").mkdir(exist_ok=True)
    workloads = [Workload.learn(command, plain, sampler, folder / "0") for command in commands]
    for workload in workloads:
        command = f"`{workload.command}`"
        if not workload.is_repeatable:
            raise UserError(
                f"{command} prints something else, or ends otherwise, each time that it runs."
                " So it cannot show that a build is right.",
                "Give it a fixed seed, or filter out times, as with `| grep -v seconds`.",
            )
        if workload.seconds < _SHORTEST_RUN_SECONDS:
            cause = f"{command} takes {1000 * workload.seconds:.0f} ms, too little to time."
            raise UserError(cause, "Give it a larger input. A fifth of a second is best.")
        if status := workload.usages[0].status:
            notes.append(f"{command} ends with status {status}. Check that it does its work.")
        if workload.is_silent:
            notes.append(f"{command} has no output, so only its status is checked.")
        if files := ", ".join(map(str, workload.unchecked_files[:3])):
            notes.append(f"{command} writes {files} anew each time, so that is not checked.")
    return Lane(workloads, plain, folder)
