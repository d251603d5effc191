"""What LLVM's scheduling models leave out about each core. To add a CPU, add it to `CORES`.

The figures are from Intel's and AMD's optimisation manuals, Agner Fog's microarchitecture guide
and the tuning flags in LLVM's X86.td.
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
    """How many decoders there are. On Intel's, only the first takes several micro-ops."""
    decode_width: int = 4
    """Fused micro-ops decoded in a cycle."""
    decodes_long_alone: bool = False
    """Whether an instruction of three or four micro-ops has a cycle of the decoders to itself."""
    cache_width: int = 4
    """Fused micro-ops that the micro-op cache delivers in a cycle."""
    cache_size: int = 1536
    """Fused micro-ops of the largest loop that runs from that cache."""
    loop_buffer_size: int = 0
    """Fused micro-ops of the largest loop whose next iteration can issue along with its branch."""
    has_jcc_erratum: bool = False
    """Whether a jump that crosses or ends at a 32-byte boundary stays out of the micro-op cache."""
    load_latency: int = 5
    chase_latency: int = 4
    """The latency of a load at a small offset from a pointer that was itself just loaded."""
    index_latency: int = 0
    """The cycles that an index register adds to a load."""
    scaling_latency: int = 0
    """The cycles that a scale adds to `lea`. On AMD's cores, three parts count as a scale."""
    has_slow_lea: bool = False
    """Whether `lea` with a base, an index and a displacement takes three cycles, on one port."""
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
    repeat_bytes: int = 32
    """The bytes that `rep movs` and `rep stos` then write in a cycle, at best."""
    eliminates_moves: bool = True
    eliminates_vector_moves: bool = True
    counts_macro_ops: bool = False
    """Whether an operation issues as one with its load or store, as on AMD's cores."""
    fuses_arithmetic: bool = True
    """Whether more than `cmp` and `test` can macro-fuse with a branch."""
    keeps_indexed_fused: bool = True
    """Whether an indexed load stays micro-fused in a two-operand instruction on a register."""
    has_quick_adc_zero: bool = False
    """Whether `adc $0` is one micro-op, where any other `adc` is two."""
    count_waits_for_target: bool = False
    """Whether `lzcnt` and `tzcnt` have a false dependency on their destination."""
    popcnt_waits_for_target: bool = False
    """Whether `popcnt` has a false dependency on its destination."""


class Core(NamedTuple):
    """A microarchitecture."""

    name: str
    """Its name in costs.txt."""
    cpus: str
    """LLVM's names for the CPUs that have it."""
    pipeline: Pipeline
    tables_of: str | None = None
    """The CPU whose scheduling tables LLVM uses for it, if it has none of its own."""
    units: tuple[int, int, int] | None = None
    """The additions, loads and stores that it can start in a cycle, if LLVM's tables differ."""
    access_bytes: tuple[int, int] = (64, 64)
    """The widest load and the widest store that take one slot of the cache's."""
    vector_bytes: int = 64
    """The width of its vector units, if LLVM's tables take them to be wider."""

    @property
    def family(self) -> str:
        """The line of cores that it belongs to, among which what is learnt carries over."""
        if self.name.startswith("zen"):
            return "zen"
        return "other" if self.name.endswith(("mont", "other")) else "core"


_SANDY_BRIDGE = Pipeline(
    decodes_long_alone=True,
    has_slow_lea=True,
    has_cache_banks=True,
    atomic_cycles=22,
    repeat_bytes=16,
    eliminates_moves=False,
    eliminates_vector_moves=False,
    keeps_indexed_fused=False,
    has_quick_adc_zero=True,
    popcnt_waits_for_target=True,
)
_IVY_BRIDGE = _SANDY_BRIDGE._replace(eliminates_moves=True, eliminates_vector_moves=True)
_HASWELL = _IVY_BRIDGE._replace(
    loop_buffer_size=56,
    has_cache_banks=False,
    atomic_cycles=19,
    repeat_bytes=32,
    keeps_indexed_fused=True,
    count_waits_for_target=True,
)
_BROADWELL = _HASWELL._replace(has_quick_adc_zero=False, atomic_cycles=21)
# Microcode updates have turned Skylake's loop buffer off, and Ice Lake's elimination of moves.
_SKYLAKE = Pipeline(
    decode_width=5,
    cache_width=6,
    has_jcc_erratum=True,
    has_slow_lea=True,
    forward_latency=4,
    popcnt_waits_for_target=True,
)
_CANNON_LAKE = _SKYLAKE._replace(has_jcc_erratum=False, popcnt_waits_for_target=False)
_SUNNY_COVE = Pipeline(
    issue_width=5,
    decode_width=5,
    cache_width=6,
    cache_size=2304,
    loop_buffer_size=70,
    chase_latency=5,
    commit_bytes=64,
    atomic_cycles=21,
    eliminates_moves=False,
)
_GOLDEN_COVE = Pipeline(
    issue_width=6,
    fetch_bytes=32,
    predecode_width=6,
    decoders=6,
    decode_width=6,
    cache_width=8,
    cache_size=4096,
    loop_buffer_size=144,
    chase_latency=5,
    scaling_latency=1,
    failed_forward_latency=19,
    renames_memory=True,
    commit_bytes=64,
    atomic_cycles=19,
)
_LION_COVE = _GOLDEN_COVE._replace(
    issue_width=8,
    predecode_width=8,
    decoders=8,
    decode_width=8,
    cache_width=12,
    cache_size=5250,
    loop_buffer_size=192,
    load_latency=4,
    chase_latency=4,
)
# The efficiency cores have no micro-op cache, but their instruction cache remembers lengths.
_GRACEMONT = Pipeline(
    issue_width=5,
    fetch_bytes=32,
    predecode_width=6,
    length_change_cycles=0,
    decoders=6,
    decode_width=6,
    cache_width=6,
    cache_size=8192,
    load_latency=3,
    chase_latency=3,
    scaling_latency=1,
    failed_forward_latency=11,
    failed_forward_cycles=11,
    renames_memory=True,
    repeat_bytes=16,
    counts_macro_ops=True,
    fuses_arithmetic=False,
    popcnt_waits_for_target=True,
)
_SKYMONT = _GRACEMONT._replace(
    issue_width=8, predecode_width=9, decoders=9, decode_width=9, cache_width=9, load_latency=4
)
_ZEN = Pipeline(
    issue_width=5,
    predecode_width=8,
    length_change_cycles=0,
    decode_width=6,
    cache_width=8,
    cache_size=2048,
    load_latency=4,
    index_latency=1,
    scaling_latency=1,
    forward_latency=5,
    address_forward_latency=6,
    failed_forward_latency=14,
    failed_forward_cycles=14,
    atomic_cycles=17,
    repeat_bytes=16,
    counts_macro_ops=True,
    fuses_arithmetic=False,
)
_ZEN_2 = _ZEN._replace(cache_size=4096, forward_latency=6, renames_memory=True, repeat_bytes=32)
_ZEN_3 = _ZEN_2._replace(issue_width=6, commit_bytes=32, atomic_cycles=8, fuses_arithmetic=True)
_ZEN_4 = _ZEN_3._replace(cache_width=9, cache_size=6912)
_ZEN_5 = _ZEN_4._replace(issue_width=8, cache_width=12, cache_size=6144, commit_bytes=64)

CORES = [
    Core("sandybridge", "sandybridge", _SANDY_BRIDGE, access_bytes=(16, 16)),
    Core("ivybridge", "ivybridge", _IVY_BRIDGE, "sandybridge", access_bytes=(16, 16)),
    Core("haswell", "haswell", _HASWELL),
    Core("haswell", "x86-64-v3", _HASWELL, "haswell"),
    Core("broadwell", "broadwell", _BROADWELL),
    Core("skylake", "skylake", _SKYLAKE),
    Core("skylakex", "skylake-avx512 cascadelake cooperlake", _SKYLAKE),
    Core("skylakex", "x86-64-v4", _SKYLAKE, "skylake-avx512"),
    Core("cannonlake", "cannonlake", _CANNON_LAKE, "skylake-avx512"),
    Core("sunnycove", "icelake-client icelake-server tigerlake", _SUNNY_COVE, None, None, (64, 32)),
    Core("sunnycove", "rocketlake", _SUNNY_COVE._replace(eliminates_moves=True)),
    Core("goldencove", "alderlake raptorlake sapphirerapids emeraldrapids", _GOLDEN_COVE),
    Core("goldencove", "meteorlake", _GOLDEN_COVE, "alderlake"),
    Core("goldencove", "graniterapids graniterapids-d", _GOLDEN_COVE, "sapphirerapids"),
    Core("lioncove", "lunarlake", _LION_COVE),
    Core(
        "lioncove",
        "arrowlake arrowlake-s pantherlake wildcatlake novalake",
        _LION_COVE,
        "alderlake",
        units=(6, 3, 2),
    ),
    Core("lioncove", "diamondrapids", _LION_COVE, "sapphirerapids", units=(6, 3, 2)),
    Core("gracemont", "gracemont", _GRACEMONT, "alderlake", (4, 2, 2), (16, 16), 16),
    Core(
        "gracemont",
        "sierraforest grandridge",
        _GRACEMONT._replace(issue_width=6),
        "alderlake",
        units=(4, 2, 2),
        access_bytes=(16, 16),
        vector_bytes=16,
    ),
    Core("skymont", "clearwaterforest", _SKYMONT, "alderlake", (8, 3, 2), (16, 16), 16),
    Core("zen1", "znver1", _ZEN, units=(4, 2, 1), access_bytes=(16, 16)),
    Core("zen2", "znver2", _ZEN_2, units=(4, 2, 1)),
    Core("zen3", "znver3", _ZEN_3, units=(4, 3, 2)),
    Core("zen4", "znver4", _ZEN_4, units=(4, 3, 2), access_bytes=(32, 32)),
    Core("zen5", "znver5", _ZEN_5, "znver4", units=(6, 4, 2)),
]
_CORE_OF = {cpu: core for core in CORES for cpu in core.cpus.split()}
ALIASES = {
    "snb": "sandybridge",
    "ivb": "ivybridge",
    "hsw": "haswell",
    "bdw": "broadwell",
    "skl": "skylake",
    "skx": "skylake-avx512",
    "corei7-avx": "sandybridge",
    "core-avx-i": "ivybridge",
    "core-avx2": "haswell",
    **{f"zen{number}": f"znver{number}" for number in range(1, 6)},
    **{cpu.replace("-", "_"): cpu for cpu in _CORE_OF if "-" in cpu},
}
# The other CPUs that LLVM schedules with tables that were written for another.
_LENT_TABLES = {
    "sandybridge": "x86-64 x86-64-v2 core2 penryn nehalem corei7 westmere",
    "silvermont": "goldmont goldmont-plus tremont",
    "haswell": "knl knm",
    "bdver2": "bdver1 bdver3",
    "znver1": "bdver4",
}
KNOWN_CPUS = {
    *_CORE_OF,
    *_LENT_TABLES,
    *" ".join(_LENT_TABLES.values()).split(),
    "btver2",
    "bonnell",
}


def core_of(cpu: str, dispatch_width: int = 4) -> Core:
    """A CPU's row in `CORES`. Any other CPU gets a front end as wide as its dispatch."""
    if cpu in _CORE_OF:
        return _CORE_OF[cpu]
    pipeline = Pipeline(
        issue_width=dispatch_width,
        fetch_bytes=64,
        predecode_width=64,
        length_change_cycles=0,
        decoders=dispatch_width,
        decode_width=dispatch_width,
        cache_width=dispatch_width,
        load_latency=4,
        counts_macro_ops=cpu.startswith(("bdver", "btver")),
        fuses_arithmetic=False,
    )
    lender = next((name for name, cpus in _LENT_TABLES.items() if cpu in cpus.split()), None)
    return Core("other", cpu, pipeline, lender)
