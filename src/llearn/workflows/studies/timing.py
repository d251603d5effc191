"""The stage of a study that says where the time goes, and why."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.blocks import Predictor
from llearn.core import Jobs, Module, Toolchain
from llearn.core.process.run import scratch_folder
from llearn.core.sampling.perf_data import read_perf_data
from llearn.core.sampling.recording import Recording
from llearn.core.sampling.sampler import sample_command
from llearn.workflows.studies.advice.diagnosis import Advisor
from llearn.workflows.studies.advice.program import program_advice
from llearn.workflows.studies.advice.rebuilds import Rebuilder
from llearn.workflows.studies.findings import Findings
from llearn.workflows.studies.heat.estimated import estimated_heat
from llearn.workflows.studies.heat.functions import Heat, Site, look_up_places
from llearn.workflows.studies.heat.measured import measured_heat
from llearn.workflows.studies.heat.notes import notes_on
from llearn.workflows.studies.hot_spots import Describer, HotSpots, Run, listed_functions
from llearn.workflows.studies.page.excerpts import Excerpt, costed_excerpt, sampled_excerpt
from llearn.workflows.studies.page.loops import LoopSection, loop_section
from llearn.workflows.studies.sources import Sources


@dataclass(frozen=True)
class Measurement:
    """A run's samples, by function."""

    recording: Recording
    heat: Heat


@dataclass(frozen=True)
class Timing:
    """What a study found out about time."""

    run: Run | None = None
    hot_spots: HotSpots = field(default_factory=HotSpots)
    loops: list[LoopSection] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
    """Those of the ranked functions."""
    notes: tuple[str, ...] = ()


def measure(
    run: str | None, profile: Path | None, toolchain: Toolchain, jobs: Jobs, shown: str | None
) -> Measurement | None:
    """Sample a command, which the user knows as `shown`, or read perf's recording, if given one."""
    if run is not None:
        jobs.progress("run", 0, 1)
        recording = replace(sample_command(run, toolchain), command=shown or run)
        jobs.progress("run", 1, 1)
    elif profile:
        recording = read_perf_data(profile)
    else:
        return None
    return Measurement(recording, measured_heat(recording, toolchain))


@dataclass(frozen=True)
class TimingStage:
    """Ranks functions and loops by the best that is known, and diagnoses the hottest loops."""

    modules: dict[str, Module]
    sources: Sources
    predictor: Predictor
    toolchain: Toolchain
    jobs: Jobs

    def __call__(self, findings: Findings, measurement: Measurement | None) -> Timing:
        with scratch_folder() as scratch:
            rebuilder = Rebuilder(self.toolchain, scratch)
            advisor = Advisor(self.sources, self.modules, rebuilder, self.predictor, self.jobs)
            if measurement:
                return self._measured(measurement, advisor)
            return self._estimated(findings, advisor)

    def _measured(self, measurement: Measurement, advisor: Advisor) -> Timing:
        recording, heat = measurement.recording, measurement.heat
        describer = Describer(self.sources, self.toolchain)
        diagnoses = advisor.diagnose(heat)
        listed = listed_functions(heat)
        look_up_places((Site(f, address) for f in listed for address in f.heat), self.toolchain)
        functions = describer.measured_functions(heat)
        hot_spots = describer.hot_spots(functions, diagnoses, program_advice(heat, self.sources))
        return Timing(
            Run.of(recording),
            hot_spots,
            [
                loop_section(*pair, describer)
                for pair in zip(diagnoses, hot_spots.loops, strict=True)
            ],
            [sampled_excerpt(f, f.module, self.sources) for f in listed if f.module],
            (*recording.notes, *notes_on(heat, self.sources)),
        )

    def _estimated(self, findings: Findings, advisor: Advisor) -> Timing:
        costliest = findings.costliest_functions
        excerpts = [costed_excerpt(f, self.modules[f.module]) for f in costliest]
        if findings.ranking == "guess":
            return Timing(excerpts=excerpts)
        describer = Describer(self.sources, self.toolchain)
        heat = estimated_heat(costliest, self.modules, advisor.rebuilder, self.jobs)
        diagnoses = advisor.diagnose(heat)
        hot_spots = describer.hot_spots(describer.estimated_functions(costliest), diagnoses)
        pairs = zip(diagnoses, hot_spots.loops, strict=True)
        return Timing(None, hot_spots, [loop_section(*pair, describer) for pair in pairs], excerpts)
