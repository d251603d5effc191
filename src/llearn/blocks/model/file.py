"""A model of one CPU, and its file.

The file is safetensors. The arrays are `schedule/FIELD` and, for each fitted setting,
`MEMORY,unrolled|loop/FIELD`. The metadata's one key, `llearn`, is JSON with `format`, `cpu`,
`pipeline`, `units`, `features`, `borrowed` and `provenance`.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from llearn.blocks.model.cpus import ALIASES, Pipeline, pipeline_of
from llearn.blocks.model.schedule import Schedule, read_dispatch_width, read_schedule
from llearn.blocks.predict.bounds.analysis import Analysis, Bound, Count
from llearn.blocks.predict.residual import Forest, feature_names, features_of
from llearn.blocks.x86.forms import FORM_COUNT
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.kernel import Array
from llearn.core.store.cache import cache_home, cached
from llearn.core.store.files import data_home, write_atomically
from llearn.core.store.sources import source_digest

Memory = Literal["distinct", "bhive"]
MEMORY_ASSUMPTIONS = {
    "distinct": "different pointers point apart",
    "bhive": "every pointer is the same, as in BHive's harness",
}
FORMAT = 1
SUFFIX = ".safetensors"
BORROWED_FACTORS = (0.92, 1.08)
FALLBACK_CPU = "skylake"
SHIPPED = Path(__file__).with_name("shipped")


class Setting(NamedTuple):
    """The assumptions under which a block runs."""

    memory: Memory
    loop: bool

    def __str__(self) -> str:
        return f"{self.memory},{'loop' if self.loop else 'unrolled'}"


SETTINGS = [Setting(memory, loop) for memory in ("distinct", "bhive") for loop in (False, True)]


INTERVAL_CLASSES = 4 * len(Bound)


def interval_classes(analysis: Analysis) -> Array:
    """Sort blocks by how sure a prediction is: by bottleneck, a close second, and memory."""
    second, first = np.sort(analysis.bounds, axis=1).T[-2:]
    uses_memory = analysis.counts[:, Count.LOADS] + analysis.counts[:, Count.STORES] > 0
    return np.asarray(4 * analysis.bounds.argmax(axis=1) + 2 * (second > 0.6 * first) + uses_memory)


@dataclass(frozen=True)
class Fitted:
    """What was learnt from labels for one setting."""

    forest: Forest
    interval: Array
    """For each of `interval_classes`, the factors that took predictions to nine in ten labels."""
    is_borrowed: bool = False
    """Whether the labels were measured in another setting, and so are trusted less."""

    def cycles(self, analysis: Analysis) -> Array:
        """Correct each block's largest bound."""
        factor = np.exp(self.forest(features_of(analysis)))
        cycles: Array = analysis.bounds.max(axis=1)
        if not self.is_borrowed:
            return np.asarray(cycles * factor)
        # BHive's harness has its own data, and times short blocks as faster than they can run.
        floor = analysis.bounds[:, [Bound.PORTS, Bound.ISSUE, Bound.PREDECODE]].max(axis=1)
        return np.asarray(np.maximum(cycles * factor.clip(*BORROWED_FACTORS), floor))


@dataclass(frozen=True)
class Model:
    """All that prediction needs. In a setting that was not fitted, it gives the bounds alone."""

    cpu: str
    pipeline: Pipeline
    schedule: Schedule
    fitted: dict[Setting, Fitted] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)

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
        arrays = {f"schedule/{k}": v for k, v in vars(self.schedule).items() if k != "unit_names"}
        for setting, fitted in self.fitted.items():
            own = {**vars(fitted.forest), "interval": fitted.interval}
            arrays |= {f"{setting}/{name}": array for name, array in own.items()}
        header = {
            "format": FORMAT,
            "cpu": self.cpu,
            "pipeline": self.pipeline._asdict(),
            "units": self.schedule.unit_names,
            "features": feature_names(len(self.schedule.groups)),
            "borrowed": [str(name) for name, fitted in self.fitted.items() if fitted.is_borrowed],
            "provenance": self.provenance,
        }
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        write_atomically(path, safetensors.numpy.save(arrays, {"llearn": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> Model:
        """Read a model's file."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header, arrays = json.loads(file.metadata()["llearn"]), file.get_tensors()
            if header["format"] != FORMAT:
                raise UserError(f"{path} is in format {header['format']}.", "Upgrade llearn.")
            return _assemble(header, arrays)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
            raise UserError(
                f"{path} is not a whole llearn model ({error}).", "Copy or fit it again."
            ) from None


def _assemble(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """Build a model, checking all that the kernels trust: they have no bounds checks."""
    tables = [arrays[f"schedule/{table.name}"] for table in fields(Schedule)[1:]]
    schedule = Schedule(header["units"], *tables)
    pipeline = Pipeline(**header["pipeline"])
    widths = [value for name, value in pipeline._asdict().items() if name.endswith("width")]
    if schedule.usage.shape != (FORM_COUNT, len(schedule.groups)) or min(widths) < 1:
        raise ValueError("its tables do not fit together")
    known = feature_names(len(schedule.groups))
    rows = np.array([known.index(name) for name in header["features"]], np.uint8)
    fitted = {}
    for setting in (setting for setting in SETTINGS if f"{setting}/value" in arrays):
        forest = Forest(*(arrays[f"{setting}/{part.name}"] for part in fields(Forest)))
        splits = (forest.feature, forest.threshold, forest.left, forest.right)
        if (
            {(part.shape, part.dtype.name) for part in splits} != {(forest.left.shape, "uint8")}
            or arrays[f"{setting}/interval"].shape != (INTERVAL_CLASSES, 2)
            or len(forest.value) != len(forest.left)
            or max(forest.left.max(), forest.right.max()) >= forest.value.shape[1]
        ):
            raise ValueError("its trees do not fit together")
        forest = replace(forest, feature=rows[forest.feature])
        fitted[setting] = Fitted(
            forest, arrays[f"{setting}/interval"], str(setting) in header["borrowed"]
        )
    return Model(header["cpu"], pipeline, schedule, fitted, header["provenance"])


def user_models() -> Path:
    """The folder of the models that this user has fitted."""
    return data_home() / "models"


def fitted_models() -> dict[str, Path]:
    """The models that can be named. The user's own hide shipped ones of the same name."""
    files = (file for folder in (SHIPPED, user_models()) for file in folder.glob(f"*{SUFFIX}"))
    return dict(sorted({file.stem: file for file in files}.items()))


def host_cpu() -> str:
    """LLVM's name for this machine's CPU."""
    from llvmlite import binding

    return str(binding.get_host_cpu_name())


def _host_model(models: dict[str, Path]) -> str | None:
    """The name of the model that was last fitted on this CPU, whatever the user called it."""
    host = host_cpu()
    for path in sorted(user_models().glob(f"*{SUFFIX}"), key=os.path.getmtime, reverse=True):
        with suppress(UserError):
            if Model.load(path).provenance.get("measured_on") == host:
                return path.stem
    return host if host in models else None


def find_model(cpu: str | None = None, llvm: Toolchain | Path | None = None) -> Model:
    """Get a model by a CPU's name or a file's. By default it is the host's, or else Skylake's.

    Only a CPU without a fitted model needs LLVM, which is then looked for.
    """
    models = fitted_models()
    if cpu is None or cpu == "native":
        cpu = _host_model(models) or (host_cpu() if cpu else FALLBACK_CPU)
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
    """`Model.from_llvm`, by way of the cache."""
    folder = cache_home() / "schedules" / f"{toolchain.fingerprint}-{source_digest(__name__)}"
    path = cached(folder / f"{cpu}{SUFFIX}", lambda new: Model.from_llvm(cpu, toolchain).save(new))
    return Model.load(path)
