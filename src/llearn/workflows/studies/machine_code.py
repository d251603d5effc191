"""One compile of a module that yields its blocks, trace, spills and sizes together."""

import io
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from llearn.blocks.extract.block_map import ANNOTATE
from llearn.blocks.extract.extraction import BLOCK_SCHEMA, object_blocks, why_not_x86
from llearn.core import Failure, Module
from llearn.core.flags.reduce import path_from
from llearn.core.llvm.compiler import compile_module
from llearn.core.llvm.remarks import remarking_to
from llearn.core.process.run import scratch_folder
from llearn.core.store.ledger import CachedResult, Ledger, file_stem
from llearn.policy import read_log
from llearn.policy.observe.spills import SPILL_PASS, Spills, read_spills
from llearn.policy.observe.trace import why_no_log
from llearn.policy.plugin import Plugin
from llearn.workflows.studies.sizes import FRAME_PASS, ModuleSize, read_size, stack_usage_to

RESULTS_VERSION = 3
"""Raise this when a module's cached result changes, so that older ones are compiled again."""


@dataclass(frozen=True)
class Allocation:
    """What the register allocator did in one function."""

    function: str
    decisions: int
    score: float


@dataclass(frozen=True)
class StudiedModule:
    """What one module's compile to machine code gave: its blocks, trace, spills and sizes."""

    module: Module
    blocks: pa.Table
    has_trace: bool
    allocations: list[Allocation]
    spills: list[Spills]
    size: ModuleSize
    failures: list[Failure]


@dataclass(frozen=True)
class MachineCodeStage:
    """Compiles the modules that have changed since the ledger last saw them."""

    ledger: Ledger
    plugin: Plugin

    def __call__(self, module: Module) -> StudiedModule:
        result = self.ledger.recall(module) or self._compile(module)
        if isinstance(result, Failure):
            self.ledger.forget(module)
            no_blocks = BLOCK_SCHEMA.empty_table()
            return StudiedModule(module, no_blocks, False, [], [], ModuleSize(), [result])
        with pq.ParquetFile(self.ledger.folder / _blocks_file(module)) as file:
            blocks = file.read(use_threads=False)
        return StudiedModule(
            module,
            blocks,
            result["has_trace"],
            [Allocation(*allocation) for allocation in result["allocations"]],
            [Spills(**spills) for spills in result["spills"]],
            msgspec.convert(result["size"], ModuleSize),
            [Failure(**failure) for failure in result["failures"]],
        )

    def _compile(self, module: Module) -> CachedResult | Failure:
        toolchain = self.ledger.toolchain
        with scratch_folder() as scratch:
            log, remarks, stack_usage = scratch / "log", scratch / "remarks", scratch / "stack"
            action = self.plugin.logging_to(log) + remarking_to(remarks, SPILL_PASS, FRAME_PASS)
            action += self.plugin.naming(module)
            action += stack_usage_to(stack_usage)
            other_target = why_not_x86(module)
            if not other_target:
                action = ANNOTATE + action
            compiled = compile_module(module.with_default_level(), toolchain, action, scratch)
            if compiled.failure:
                return compiled.failure
            size = read_size(compiled.output.read_bytes(), remarks, stack_usage, module.root)
            blocks = other_target or object_blocks(compiled.output, module, toolchain)
            failures = [f for f in (blocks, why_no_log(compiled, log)) if isinstance(f, Failure)]
            functions = read_log(log).functions if log.exists() else []
            files = {_blocks_file(module): _as_parquet(blocks)}
            if log.exists():
                files[f"traces/{file_stem(module)}.log"] = log.read_bytes()
            result = {
                "has_trace": log.exists(),
                "allocations": [(f.name, len(f), f.reward) for f in functions],
                "spills": [asdict(_from_root(s, module.root)) for s in read_spills(remarks)],
                "size": msgspec.to_builtins(size),
                "failures": [asdict(failure) for failure in failures],
            }
        self.ledger.record(module, compiled, files, result)
        return result


def _blocks_file(module: Module) -> str:
    return f".ledger/{file_stem(module)}.parquet"


def _as_parquet(blocks: pa.Table | Failure) -> bytes:
    buffer = io.BytesIO()
    table = BLOCK_SCHEMA.empty_table() if isinstance(blocks, Failure) else blocks
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def _from_root(spills: Spills, root: Path) -> Spills:
    return replace(spills, file=spills.file and path_from(root, root / spills.file))
