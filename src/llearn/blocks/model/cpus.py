"""What LLVM's scheduling models leave out about a CPU. To add a CPU, add a row.

The figures are from Intel's optimisation manual and Agner Fog's microarchitecture guide.
"""

from typing import NamedTuple


class Pipeline(NamedTuple):
    """A core's widths, and the cases that it treats specially."""

    issue_width: int = 4
    """Fused micro-ops renamed in a cycle."""
    fetch_bytes: int = 16
    """The predecoder's window."""
    predecode_width: int = 5
    """Instructions that the predecoder marks in a cycle."""
    length_change_cycles: int = 3
    """The predecoder's stall at a prefix that changes an instruction's length."""
    decoders: int = 4
    """The first takes instructions of several micro-ops, and the others only of one."""
    decode_width: int = 4
    """Fused micro-ops decoded in a cycle."""
    cache_width: int = 4
    """Fused micro-ops that the micro-op cache delivers in a cycle."""
    cache_size: int = 1536
    """Fused micro-ops of the largest loop that runs from that cache."""
    load_latency: int = 5
    chase_latency: int = 4
    """For a load from a small offset to a pointer that was itself loaded."""
    index_latency: int = 0
    """What an index register adds to a load."""
    scaling_latency: int = 0
    """What a scale or a third part adds to `lea`."""
    forward_latency: int = 5
    """From a store to a load of the same bytes."""
    address_forward_latency: int = 8
    """The same, from when the store's address is known."""
    failed_forward_latency: int = 15
    """From a store to a load that wants more than it wrote."""
    failed_forward_cycles: int = 13
    """Such loads also go one at a time."""
    renames_memory: bool = False
    """In a loop, a load of a whole register takes no time to get what a store of one wrote."""
    commit_bytes: int = 0
    """If not 0, two stores reach the cache in one cycle only if they are within so many."""
    narrow_store_cycles: int = 0
    """Between stores to a same byte or word, if a store to another line comes between."""
    has_cache_banks: bool = False
    """Two loads from the same four bytes of different lines cannot go in one cycle."""
    atomic_cycles: int = 18
    repeat_cycles: int = 25
    """To start a `rep` instruction."""
    eliminates_moves: bool = True
    is_intel_core: bool = True
    """One of Sandy Bridge to Skylake, with their slow LEA and LLVM's known slips about them."""
    counts_macro_ops: bool = False
    """LLVM's micro-op counts are what issues, as for AMD, and not what goes to ports."""
    keeps_indexed_fused: bool = True
    """An indexed address stays fused with a two-operand instruction that updates a register."""
    count_waits_for_target: bool = False
    """`lzcnt` and `tzcnt` wait for the register that they overwrite."""
    popcnt_waits_for_target: bool = True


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
    """A CPU's row or, for one without, a front end that keeps up with LLVM's dispatch width."""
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
