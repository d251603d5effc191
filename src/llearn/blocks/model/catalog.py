"""Find a model by its name, or make one for a CPU that has none."""

import os
import platform
import zlib
from contextlib import suppress
from pathlib import Path

lazy from llvmlite import binding as llvm_binding

from llearn.blocks.model.costs import PUBLISHED_FILE
from llearn.blocks.model.cpus import ALIASES, CORES, KNOWN_CPUS, Pipeline, core_of
from llearn.blocks.model.file import SUFFIX, Model
from llearn.core import Toolchain, UserError, find_toolchain
from llearn.core.store.cache import cache_home, cached
from llearn.core.store.files import data_home
from llearn.core.store.sources import source_digest
lazy from llearn.blocks.model.llvm_tables import read_dispatch_width, read_tables
lazy from llearn.blocks.model.tables import borrowing, corrected, from_llvm

SHIPPED = Path(__file__).with_name("shipped")
_FOREIGN_HOSTS_CPU = "skylake"
_LEVELS = {"avx512vl": "x86-64-v4", "avx2": "x86-64-v3", "sse4.2": "x86-64-v2"}
_MEASURED_MODEL = SHIPPED / f"znver3{SUFFIX}"
"""The shipped model whose tables were measured form by form."""


def user_models() -> Path:
    """The folder of the models that this user has fitted."""
    return data_home() / "models"


def fitted_models() -> dict[str, Path]:
    """The files of the fitted models, by name. A user's model hides a shipped one of its name."""
    files = (file for folder in (SHIPPED, user_models()) for file in folder.glob(f"*{SUFFIX}"))
    return dict(sorted({file.stem: file for file in files}.items()))


def host_cpu() -> str:
    """LLVM's name for this machine's CPU or, if that is disguised or too new, for its level."""
    name = str(llvm_binding.get_host_cpu_name())
    if not _is_x86() or name in KNOWN_CPUS - {"x86-64"}:
        return name
    features = llvm_binding.get_host_cpu_features()
    return next((level for feature, level in _LEVELS.items() if features.get(feature)), "x86-64")


def _is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")


def default_cpu() -> str:
    """The model that was last fitted on this CPU, whatever the user called it, or else the CPU.

    A host that is not x86-64 gets Skylake.
    """
    if not _is_x86():
        return _FOREIGN_HOSTS_CPU
    host = host_cpu()
    for path in sorted(user_models().glob(f"*{SUFFIX}"), key=os.path.getmtime, reverse=True):
        with suppress(UserError):
            if Model.load(path).provenance.get("measured_on") == host:
                return path.stem
    return host


def find_model(cpu: str | None = None, llvm: Toolchain | Path | None = None) -> Model:
    """Get a model by a CPU's name or a file's. The default is the host's.

    LLVM is looked for only if the CPU has no fitted model.
    """
    models = fitted_models()
    if cpu is None or cpu == "native":
        cpu = default_cpu()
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
    """The model of any CPU that LLVM schedules, kept in the cache because it is slow to make."""
    data = zlib.crc32(PUBLISHED_FILE.read_bytes() + _MEASURED_MODEL.read_bytes())
    folder = (
        cache_home() / "schedules" / f"{toolchain.fingerprint}-{source_digest(__name__)}-{data:x}"
    )

    def make(path: Path) -> None:
        model_from_tables(cpu, toolchain, Model.load(_MEASURED_MODEL)).save(path)

    return Model.load(cached(folder / f"{cpu}{SUFFIX}", make))


def model_from_tables(cpu: str, toolchain: Toolchain, measured: Model | None = None) -> Model:
    """Make a model from LLVM's tables, published figures, and what another CPU has `measured`."""
    core = core_of(cpu, read_dispatch_width(cpu, toolchain))
    schedule = corrected(read_tables(cpu, toolchain), core)
    pipeline = core.pipeline
    if measured:
        its_tables, is_older = None, False
        if core.family == measured.core.family:
            its_tables = from_llvm(read_tables(measured.llvm_cpu, toolchain), measured.core)
            is_older = CORES.index(core) < CORES.index(measured.core)
            if not is_older:
                pipeline = _inheriting(pipeline, measured)
        schedule = borrowing(schedule, measured.schedule, its_tables, is_older=is_older)
    return Model(cpu, pipeline, schedule, {}, {"llvm": toolchain.version, "llvm_cpu": cpu})


def _inheriting(pipeline: Pipeline, measured: Model) -> Pipeline:
    """A later core's pipeline, with what was measured wherever its maker announced no change."""
    rows = zip(pipeline, measured.core.pipeline, measured.pipeline, strict=True)
    return Pipeline._make(found if ours == announced else ours for ours, announced, found in rows)
