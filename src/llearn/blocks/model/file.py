"""A model of one CPU: what it holds, and how it is stored.

The file is a `TensorFile`. Its arrays are `schedule/FIELD` and, for each fitted setting,
`MEMORY,unrolled|loop/FIELD`. Its notes are `cpu`, `pipeline`, `units`, `features`, `borrowed` and
`provenance`. Formats 1 and 2 hold tables in LLVM's terms, which are corrected as they are read.
Format 1 has no checksums, and its notes in the metadata.
"""

import functools
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from llearn.blocks.model.correction import Corrections, restored, stored
from llearn.blocks.model.cpus import Core, Pipeline, core_of
from llearn.blocks.model.schedule import MICROCODE, Schedule
from llearn.blocks.x86.forms import FORM_COUNT
from llearn.core.store.tensors import TensorFile, Tensors
lazy from llearn.blocks.model.llvm_tables import LlvmTables
lazy from llearn.blocks.model.tables import corrected

MEMORY_ASSUMPTIONS = {
    "distinct": "different pointers point apart",
    "bhive": "every pointer is the same, as in BHive's harness",
}
SUFFIX = ".safetensors"
SHARED = Path(__file__).with_name("shared")
_FILE = TensorFile("CPU model", 3, "Copy or fit it again.", "llearn", earlier_formats=(2,))
_SHARED_FILE = TensorFile("set of shared trees", 1, "Install llearn again.")
_FORM_ARRAYS = [f.name for f in fields(Schedule) if f.name not in ("unit_names", "groups", "usage")]


@dataclass(frozen=True)
class Model:
    """All that is needed to predict cycles on one CPU."""

    cpu: str
    pipeline: Pipeline
    schedule: Schedule
    fitted: Corrections = field(default_factory=dict)
    """What was learnt from this CPU's own labels."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Where the model came from: LLVM's version, the labels, the machine and the date."""
    shared: Corrections | None = None
    """For the other settings, what was learnt from other labels. None is what llearn ships."""

    @property
    def llvm_cpu(self) -> str:
        """LLVM's name for the CPU whose tables the model started from."""
        return str(self.provenance["llvm_cpu"])

    @property
    def core(self) -> Core:
        return core_of(self.llvm_cpu)

    def corrections(self) -> Corrections:
        """The correction for each setting that has one. In any other, the bounds stand alone."""
        shared = shared_corrections(self.core.family) if self.shared is None else self.shared
        return shared | self.fitted

    def notes(self) -> list[str]:
        """What a user should know about the model before trusting it."""
        if self.fitted or not self.core.tables_of:
            return []
        return [f"LLVM has no tables for {self.cpu}, and lends it those of {self.core.tables_of}."]

    def save(self, path: Path) -> None:
        """Write the model's file."""
        arrays, notes = stored(self.fitted, len(self.schedule.groups))
        arrays |= {f"schedule/{name}": getattr(self.schedule, name) for name in _FORM_ARRAYS}
        arrays["schedule/groups"] = self.schedule.groups
        arrays["schedule/usage"] = np.ascontiguousarray(self.schedule.usage, np.float16)
        notes |= {
            "cpu": self.cpu,
            "pipeline": self.pipeline._asdict(),
            "units": self.schedule.unit_names,
            "provenance": self.provenance,
        }
        _FILE.write(path, arrays, notes)

    @classmethod
    def load(cls, path: Path) -> Model:
        """Read a model's file."""
        arrays, notes = _FILE.read(Path(path))
        try:
            return _checked_model(dict(arrays), notes)
        except KeyError, TypeError, ValueError, IndexError:
            raise _FILE.damaged(path) from None


@functools.cache
def shared_corrections(family: str) -> Corrections:
    """The trees that ship for the cores of a family. They know nothing of any one core's ports."""
    path = SHARED / f"{family}{SUFFIX}"
    if not path.is_file():
        return {}
    arrays, notes = _SHARED_FILE.read(path)
    return restored(dict(arrays), notes, 0)


def save_shared(corrections: Corrections, credit: str, path: Path) -> None:
    """Write a file for `shared_corrections`."""
    arrays, notes = stored(corrections, 0)
    _SHARED_FILE.write(path, arrays, notes | {"labels": credit})


def _checked_model(arrays: Tensors, notes: dict[str, Any]) -> Model:
    """Build a model from a file's content. Shapes are checked here because kernels check none."""
    tables = {
        name.removeprefix("schedule/"): a for name, a in arrays.items() if "schedule/" in name
    }
    if "source" in tables:
        pipeline = Pipeline(**notes["pipeline"])
        schedule = Schedule(
            notes["units"], **tables | {"usage": tables["usage"].astype(np.float32)}
        )
    else:
        pipeline, schedule = _migrated(tables, notes)
    widths = [value for name, value in pipeline._asdict().items() if name.endswith("width")]
    if (
        schedule.usage.shape != (FORM_COUNT, len(schedule.groups))
        or any(getattr(schedule, name).shape != (FORM_COUNT,) for name in _FORM_ARRAYS)
        or MICROCODE not in schedule.unit_names
        or min(*widths, pipeline.repeat_bytes) < 1
    ):
        raise ValueError("its tables do not fit together")
    fitted = restored(arrays, notes, len(schedule.groups))
    return Model(notes["cpu"], pipeline, schedule, fitted, notes["provenance"])


def _migrated(tables: Tensors, notes: dict[str, Any]) -> tuple[Pipeline, Schedule]:
    """The pipeline and the schedule of a model in format 1 or 2."""
    given = dict(notes["pipeline"])
    has_slow_lea = given.pop("is_intel_core")
    core = core_of(notes["provenance"]["llvm_cpu"])
    pipeline = core.pipeline._replace(**given, has_slow_lea=has_slow_lea)
    return pipeline, corrected(
        LlvmTables(notes["units"], **tables), core._replace(pipeline=pipeline)
    )
