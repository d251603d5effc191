"""Build the LLVM plugin for a toolchain when it is first needed, check it, and cache it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

lazy import numpy as np

from llearn.core import Module, Toolchain, UserError
from llearn.core.llvm.compiler import Action
from llearn.core.llvm.toolchain import LLVM_MAJOR
from llearn.core.process.run import run, scratch_folder
from llearn.core.store.cache import cache_home, cached
lazy from llearn.policy.observe.logs import read_log

Advisor = Literal["priority", "eviction", "inlining"]
_SOURCE = Path(__file__).with_name("cpp") / "plugin.cpp"
SOURCES = tuple(sorted(_SOURCE.parent.rglob("*.*")))
_HEADER = "include/llvm/CodeGen/RegAllocPriorityAdvisor.h"
_STOCK_FEATURES = ("li_size", "stage", "weight")
_USE_OWN_LLVM = "Run `llearn setup` for an LLVM that is known to work, and drop LLEARN_LLVM."
_PROBE_VALUES = 40
_PROBE_REPLIES = 10_000


@dataclass(frozen=True)
class Plugin:
    """The plugin, built for one toolchain."""

    library: Path

    def loading(self, stage: str, *options: str, policy: Path | None = None) -> Action:
        """What makes a compile load the plugin, with some of its options and any policy.

        Only clang's compiler proper hears of them, so they do no harm to a link.
        """
        policies = (policy,) if policy else ()
        options += tuple(f"-llearn-policy={file}" for file in policies)
        words = ["-load", str(self.library), f"-fpass-plugin={self.library}"]
        words += [word for option in options for word in ("-mllvm", option)]
        clang_flags = tuple(passed for word in words for passed in ("-Xclang", word))
        llc_flags = (f"-load={self.library}", *options)
        return Action(stage, clang_flags, llc_flags, (self.library, *policies))

    def naming(self, module: Module) -> Action:
        """What a compile that loads the plugin needs to find its static functions in a profile."""
        if not (module.has_profile and module.spelling):
            return Action("policy")
        return Action(
            "policy", ("-Xclang", "-mllvm", "-Xclang", f"-llearn-source={module.spelling}")
        )

    def logging_to(
        self, log: Path, advisor: Advisor = "priority", policy: Path | None = None
    ) -> Action:
        """What makes a compile log an advisor's decisions, under a policy or LLVM's default."""
        loading = self.loading("trace", *log_options(log, advisor), policy=policy)
        # For IR, only the optimiser inlines, and llc alone would not run it.
        return replace(loading, optimises=advisor == "inlining")


def log_options(log: Path, advisor: Advisor) -> tuple[str, ...]:
    """The plugin's options for a log."""
    return (f"-llearn-log={log}", f"-llearn-log-advisor={advisor}")


def can_build_plugin(toolchain: Toolchain) -> bool:
    """Whether the toolchain has the headers that the plugin needs."""
    return (toolchain.prefix / _HEADER).is_file()


def load_plugin(toolchain: Toolchain) -> Plugin:
    """Get the plugin from the cache, building it first if it is not there."""
    recipe = b"".join(map(Path.read_bytes, SOURCES)) + toolchain.fingerprint.encode()
    library = cache_home() / "plugins" / f"{hashlib.sha256(recipe).hexdigest()[:16]}.so"

    def make(partial: Path) -> None:
        _build(toolchain, partial)
        _check(toolchain, Plugin(partial))

    return Plugin(cached(library, make))


def _build(toolchain: Toolchain, library: Path) -> None:
    if not can_build_plugin(toolchain):
        raise UserError(
            f"The LLVM in {toolchain.prefix} lacks the headers that the plugin needs.",
            f"Install them (on Debian, llvm-{LLVM_MAJOR}-dev), or run `llearn setup`.",
        )
    rtti = "-frtti" if toolchain.has_rtti() else "-fno-rtti"
    command = [str(toolchain.tool("clang")), "--driver-mode=g++", *toolchain.linking_flags]
    # LLVM's symbols, and the C++ library's, come from the process that loads the plugin.
    shared = ["-shared", "-fPIC", "-nostdlib++", "-fno-exceptions", rtti]
    headers = ["-std=c++17", "-DNDEBUG", "-isystem", str(toolchain.prefix / "include")]
    built = run([*command, *shared, *headers, "-O1", _SOURCE, "-o", library])
    if not built.ok:
        raise UserError(f"The plugin did not build:\n{built.stderr[:4000]}", _USE_OWN_LLVM)


def _check(toolchain: Toolchain, plugin: Plugin) -> None:
    """Compare the plugin's features with those on LLVM's stock channel, in one same compile.

    The plugin relies on the layout of a private class, so a build that links may still be wrong.
    The channel's two ends are ordinary files here, with the replies written in advance.
    """
    with scratch_folder() as scratch:
        (scratch / "channel.in").write_bytes(np.arange(_PROBE_REPLIES, dtype="<f4").tobytes())
        command = [
            *plugin.logging_to(scratch / "ours").llc_flags,
            "-regalloc-enable-priority-advisor=release",
            f"-regalloc-priority-interactive-channel-base={scratch / 'channel'}",
        ]
        probe = run([toolchain.tool("llc"), *command], stdin=_probe().encode())
        if probe.ok:
            ours, stock = (read_log(scratch / name) for name in ("ours", "channel.out"))
            same = (np.array_equal(ours.column(n), stock.column(n)) for n in _STOCK_FEATURES)
            if (
                ours.decision_count
                and all(same)
                and _evicts_as_llvm_does(toolchain, plugin, scratch)
            ):
                return
    raise UserError(
        f"The plugin disagrees with the LLVM in {toolchain.prefix}.\n{probe.stderr[:2000]}",
        _USE_OWN_LLVM,
    )


def _evicts_as_llvm_does(toolchain: Toolchain, plugin: Plugin, scratch: Path) -> bool:
    """Eviction relies on two more private layouts. Were they wrong, no decision would be logged."""
    flags = plugin.logging_to(scratch / "evictions", "eviction").llc_flags
    ours, stock = (run([toolchain.tool("llc"), *f], stdin=_probe().encode()) for f in (flags, ()))
    return ours.stdout == stock.stdout and read_log(scratch / "evictions").decision_count > 0


def _probe() -> str:
    """A function with more live values than registers, so that ranges reach later stages."""
    values = range(_PROBE_VALUES)
    loads = "".join(f"%v{i} = load volatile i64, ptr %p\n" for i in values)
    stores = "".join(f"store volatile i64 %v{i}, ptr %p\n" for i in values)
    return f"define void @probe(ptr %p) {{\n{loads}{stores}ret void\n}}\n"
