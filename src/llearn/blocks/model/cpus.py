"""What LLVM's scheduling models leave out about a CPU. To add a CPU, add a row.

The figures are from Intel's optimisation manual and Agner Fog's microarchitecture guide.
"""

from typing import NamedTuple


class Pipeline(NamedTuple):
    """A core's widths and latencies, and the cases that it treats specially."""

    issue_width: int = 4
    """Fused micro-ops renamed in a cycle."""
    fetch_bytes: int = 16
    """The size of the aligned window of code that the predecoder works on."""
    predecode_width: int = 5
    """Instructions whose length the predecoder finds in a cycle."""
    length_change_cycles: int = 3
    """The predecoder's stall at a prefix that changes an instruction's length."""
    decoders: int = 4
    """How many decoders there are. Only the first takes an instruction of several micro-ops."""
    decode_width: int = 4
    """Fused micro-ops decoded in a cycle."""
    cache_width: int = 4
    """Fused micro-ops that the micro-op cache delivers in a cycle."""
    cache_size: int = 1536
    """Fused micro-ops of the largest loop that runs from that cache."""
    load_latency: int = 5
    chase_latency: int = 4
    """The latency of a load at a small offset from a pointer that was itself just loaded."""
    index_latency: int = 0
    """The cycles that an index register adds to a load."""
    scaling_latency: int = 0
    """The cycles that a scale, or an index with a displacement, adds to `lea`."""
    forward_latency: int = 5
    """Store forwarding: the cycles from a store's data to a load of the same bytes."""
    address_forward_latency: int = 8
    """The cycles from when a store's address is known to a load of the same bytes."""
    failed_forward_latency: int = 15
    """The cycles from a store to a load that overlaps it only in part, and so cannot forward."""
    failed_forward_cycles: int = 13
    """The cycles between two loads that fail to forward, which cannot overlap in time."""
    renames_memory: bool = False
    """Whether, in a loop, a whole register passes from a store to a load with no latency."""
    commit_bytes: int = 0
    """Two stores commit in one cycle only within an aligned span of this size. 0 is no limit."""
    narrow_store_cycles: int = 0
    """The cycles between stores to one byte or word, if a store to another line comes between."""
    has_cache_banks: bool = False
    """Whether two loads conflict if they are at the same four-byte offset in different lines."""
    atomic_cycles: int = 18
    """The cycles of a locked instruction."""
    repeat_cycles: int = 25
    """The cycles that a `rep` instruction takes to start."""
    eliminates_moves: bool = True
    is_intel_core: bool = True
    """Whether it is one of Sandy Bridge to Skylake, whose tables in LLVM need corrections."""
    counts_macro_ops: bool = False
    """Whether LLVM's micro-op counts are of what issues, as for AMD, not of what goes to ports."""
    keeps_indexed_fused: bool = True
    """Whether an indexed load stays micro-fused in a two-operand instruction on a register."""
    count_waits_for_target: bool = False
    """Whether `lzcnt` and `tzcnt` have a false dependency on their destination."""
    popcnt_waits_for_target: bool = True
    """Whether `popcnt` has a false dependency on its destination."""


_SKYLAKE = Pipeline(decode_width=5, cache_width=6, forward_latency=4)
_HASWELL = Pipeline(atomic_cycles=19, count_waits_for_target=True)
_IVY_BRIDGE = Pipeline(atomic_cycles=22, keeps_indexed_fused=False, has_cache_banks=True)
PIPELINES = {
    **dict.fromkeys(("skylake", "skylake-avx512", "cascadelake", "cooperlake"), _SKYLAKE),
    **dict.fromkeys(("haswell", "broadwell"), _HASWELL),
    "ivybridge": _IVY_BRIDGE,
    "sandybridge": _IVY_BRIDGE._replace(eliminates_moves=False),
}
ALIASES = {
    "skl": "skylake",
    "hsw": "haswell",
    "ivb": "ivybridge",
    "skx": "skylake-avx512",
    "core-avx2": "haswell",
    "core-avx-i": "ivybridge",
    "corei7-avx": "sandybridge",
}
_AMD = ("znver", "bdver", "btver")


def pipeline_of(cpu: str, dispatch_width: int) -> Pipeline:
    """A CPU's row in `PIPELINES`. Any other CPU gets a front end as wide as its dispatch."""
    return PIPELINES.get(cpu) or Pipeline(
        issue_width=dispatch_width,
        fetch_bytes=64,
        predecode_width=64,
        decoders=dispatch_width,
        decode_width=dispatch_width,
        cache_width=dispatch_width,
        load_latency=4 if cpu.startswith(_AMD) else 5,
        chase_latency=4 if cpu.startswith(_AMD) else 5,
        is_intel_core=False,
        counts_macro_ops=cpu.startswith(_AMD),
        popcnt_waits_for_target=False,
    )
