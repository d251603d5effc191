"""A model of one CPU: what it holds, how it is stored, and how it is found by name.

The file is a `TensorFile`. Its arrays are `schedule/FIELD` and, for each fitted setting,
`MEMORY,unrolled|loop/FIELD`. Its notes are `cpu`, `pipeline`, `units`, `features`, `borrowed` and
`provenance`. Format 1 has the same arrays without checksums, and its notes in the metadata.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
lazy from llvmlite import binding as llvm_binding

from llearn.blocks.model.cpus import ALIASES, Pipeline, pipeline_of
from llearn.blocks.model.schedule import Schedule, read_dispatch_width, read_schedule
from llearn.blocks.predict.bounds.analysis import Analysis, Bound, Count
from llearn.blocks.predict.residual import Forest, feature_names, features_of
from llearn.blocks.x86.forms import FORM_COUNT
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.kernel import Array
from llearn.core.store.cache import cache_home, cached
from llearn.core.store.files import data_home
from llearn.core.store.sources import source_digest
from llearn.core.store.tensors import TensorFile, Tensors

MemoryAssumption = Literal["distinct", "bhive"]
MEMORY_ASSUMPTIONS = {
    "distinct": "different pointers point apart",
    "bhive": "every pointer is the same, as in BHive's harness",
}
_FILE = TensorFile("CPU model", 2, "Copy or fit it again.", format_1_key="llearn")
SUFFIX = ".safetensors"
BORROWED_FACTORS = (0.92, 1.08)
"""How far trees that were fitted in another setting may move a bound."""
FALLBACK_CPU = "skylake"
SHIPPED = Path(__file__).with_name("shipped")
_SCHEDULE_ARRAYS = ("groups", "latency", "micro_ops", "usage")


class Setting(NamedTuple):
    """The assumptions under which a block runs: where pointers point, and whether it loops."""

    memory: MemoryAssumption
    loop: bool

    def __str__(self) -> str:
        return f"{self.memory},{'loop' if self.loop else 'unrolled'}"


SETTINGS = [Setting(memory, loop) for memory in ("distinct", "bhive") for loop in (False, True)]


INTERVAL_CLASSES = 4 * len(Bound)


def interval_classes(analysis: Analysis) -> Array:
    """Give each block the number of its class. The blocks of a class share a prediction interval.

    The class depends on the bottleneck, on whether another bound is close to it, and on whether
    the block uses memory.
    """
    second, largest = np.sort(analysis.bounds, axis=1).T[-2:]
    has_close_second = second > 0.6 * largest
    uses_memory = analysis.counts[:, Count.LOADS] + analysis.counts[:, Count.STORES] > 0
    return np.asarray(4 * analysis.bounds.argmax(axis=1) + 2 * has_close_second + uses_memory)


@dataclass(frozen=True)
class Fitted:
    """The correction to the bounds that was learnt from labels, for one setting."""

    forest: Forest
    interval: Array
    """For each interval class, the factors from a prediction to the ends of its 90% interval."""
    is_borrowed: bool = False
    """Whether the labels were measured in another setting, and so are trusted less."""

    def cycles(self, analysis: Analysis) -> Array:
        """Predict each block's cycles: its largest bound, times the factor that the trees give."""
        factor = np.exp(self.forest(features_of(analysis)))
        cycles: Array = analysis.bounds.max(axis=1)
        if not self.is_borrowed:
            return np.asarray(cycles * factor)
        # BHive's labels for short blocks are often below what the hardware can sustain.
        floor = analysis.bounds[:, [Bound.PORTS, Bound.ISSUE, Bound.PREDECODE]].max(axis=1)
        return np.asarray(np.maximum(cycles * factor.clip(*BORROWED_FACTORS), floor))


@dataclass(frozen=True)
class Model:
    """All that is needed to predict cycles on one CPU.

    In a setting that was not fitted, a prediction is the largest bound, uncorrected.
    """

    cpu: str
    pipeline: Pipeline
    schedule: Schedule
    fitted: dict[Setting, Fitted] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    """Where the model came from: LLVM's version, the labels, the machine and the date."""

    @property
    def llvm_cpu(self) -> str:
        """LLVM's name for the CPU whose tables the model started from."""
        return str(self.provenance["llvm_cpu"])

    @classmethod
    def from_llvm(cls, cpu: str, toolchain: Toolchain) -> Model:
        """The unfitted model of any CPU that LLVM schedules."""
        pipeline = pipeline_of(cpu, read_dispatch_width(cpu, toolchain))
        provenance = {"llvm": toolchain.version, "llvm_cpu": cpu}
        return cls(cpu, pipeline, read_schedule(cpu, toolchain), {}, provenance)

    def save(self, path: Path) -> None:
        """Write the model's file."""
        arrays = {f"schedule/{name}": getattr(self.schedule, name) for name in _SCHEDULE_ARRAYS}
        for setting, fitted in self.fitted.items():
            learnt = {**vars(fitted.forest), "interval": fitted.interval}
            arrays |= {f"{setting}/{name}": array for name, array in learnt.items()}
        notes = {
            "cpu": self.cpu,
            "pipeline": self.pipeline._asdict(),
            "units": self.schedule.unit_names,
            "features": feature_names(len(self.schedule.groups)),
            "borrowed": [str(name) for name, fitted in self.fitted.items() if fitted.is_borrowed],
            "provenance": self.provenance,
        }
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        _FILE.write(path, contiguous, notes)

    @classmethod
    def load(cls, path: Path) -> Model:
        """Read a model's file."""
        arrays, notes = _FILE.read(Path(path))
        try:
            return _checked_model(dict(arrays), notes)
        except KeyError, TypeError, ValueError, IndexError:
            raise _FILE.damaged(path) from None


def _checked_model(arrays: Tensors, notes: dict[str, Any]) -> Model:
    """Build a model from a file's content. Shapes are checked here because kernels check none."""
    tables = {name: arrays[f"schedule/{name}"] for name in _SCHEDULE_ARRAYS}
    schedule = Schedule(notes["units"], **tables)
    pipeline = Pipeline(**notes["pipeline"])
    widths = [value for name, value in pipeline._asdict().items() if name.endswith("width")]
    if schedule.usage.shape != (FORM_COUNT, len(schedule.groups)) or min(widths) < 1:
        raise ValueError("its tables do not fit together")
    # The file names its features, so their order in `features_of` is free to change.
    current_features = feature_names(len(schedule.groups))
    feature_rows = np.array([current_features.index(name) for name in notes["features"]], np.uint8)
    fitted = {}
    for setting in SETTINGS:
        if f"{setting}/value" not in arrays:
            continue
        forest = Forest(*(arrays[f"{setting}/{part.name}"] for part in fields(Forest)))
        interval = arrays[f"{setting}/interval"]
        if not _is_well_formed(forest) or interval.shape != (INTERVAL_CLASSES, 2):
            raise ValueError("its trees do not fit together")
        forest = replace(forest, feature=feature_rows[forest.feature])
        fitted[setting] = Fitted(forest, interval, str(setting) in notes["borrowed"])
    return Model(notes["cpu"], pipeline, schedule, fitted, notes["provenance"])


def _is_well_formed(forest: Forest) -> bool:
    """Whether the trees' arrays agree in shape, and every child is a node that exists."""
    splits = (forest.feature, forest.threshold, forest.left, forest.right)
    return bool(
        all(array.shape == forest.left.shape and array.dtype == np.uint8 for array in splits)
        and len(forest.value) == len(forest.left)
        and max(forest.left.max(), forest.right.max()) < forest.value.shape[1]
    )


def user_models() -> Path:
    """The folder of the models that this user has fitted."""
    return data_home() / "models"


def fitted_models() -> dict[str, Path]:
    """The files of the fitted models, by name. A user's model hides a shipped one of its name."""
    files = (file for folder in (SHIPPED, user_models()) for file in folder.glob(f"*{SUFFIX}"))
    return dict(sorted({file.stem: file for file in files}.items()))


def host_cpu() -> str:
    """LLVM's name for this machine's CPU."""
    return str(llvm_binding.get_host_cpu_name())


def _host_model(models: dict[str, Path]) -> str | None:
    """The name of the model that was last fitted on this CPU, whatever the user called it."""
    host = host_cpu()
    for path in sorted(user_models().glob(f"*{SUFFIX}"), key=os.path.getmtime, reverse=True):
        with suppress(UserError):
            if Model.load(path).provenance.get("measured_on") == host:
                return path.stem
    return host if host in models else None


def find_model(cpu: str | None = None, llvm: Toolchain | Path | None = None) -> Model:
    """Get a model by a CPU's name or a file's. The default is the host's, or else Skylake's.

    LLVM is looked for only if the CPU has no fitted model.
    """
    models = fitted_models()
    if cpu is None:
        cpu = _host_model(models) or FALLBACK_CPU
    elif cpu == "native":
        cpu = _host_model(models) or host_cpu()
    if cpu.endswith(SUFFIX):
        if not Path(cpu).is_file():
            raise UserError(f"{cpu} does not exist.", "Give --cpu a model's file or a CPU's name.")
        return Model.load(Path(cpu))
    if cpu not in models:
        cpu = ALIASES.get(cpu.lower(), cpu.lower())
    if cpu in models:
        return Model.load(models[cpu])
    toolchain = llvm if isinstance(llvm, Toolchain) else find_toolchain(llvm)
    return unfitted_model(cpu, toolchain)


def unfitted_model(cpu: str, toolchain: Toolchain) -> Model:
    """The model that `Model.from_llvm` gives, kept in the cache because it is slow to make."""
    folder = cache_home() / "schedules" / f"{toolchain.fingerprint}-{source_digest(__name__)}"
    path = cached(folder / f"{cpu}{SUFFIX}", lambda new: Model.from_llvm(cpu, toolchain).save(new))
    return Model.load(path)
