"""All the choices that a plan may make, beside inlining and register allocation.

A choice is a verb and its object, which the plugin carries out. Each keeps the program's meaning
and ABI, gives the same bytes in every run, and needs no other instructions than the compile's own
flags allow. A policy with a choice that is not listed here is refused.
"""

import re
from typing import Literal, get_args

Family = Literal["arm", "riscv", "aarch64", "x86", "other"]
"""Targets that share their choices and their trained models."""

_SKIPS = (
    "Loop Strength Reduction",
    *("block-placement", "consthoist", "early-machinelicm", "machine-cse", "machine-scheduler"),
    *("machine-sink", "peephole-opt", "postra-machine-sink", "shrink-wrap"),
    "twoaddressinstruction",
)
_RUNS = (
    *("break-crit-edges", "early-cse<memssa>", "function-simplification<Oz>", "gvn-hoist"),
    *("instcombine<no-verify-fixpoint>", "loop(loop-reduce)", "lower-switch"),
    *("mldst-motion<split-footer-bb>", "nary-reassociate", "reassociate"),
    *("separate-const-offset-from-gep", "separate-const-offset-from-gep<lower-gep>", "sink"),
    "slsr",
)
_SETTINGS = (
    *("aggressive-machine-cse=true", "apply-ext-tsp-for-size=true"),
    *("cgp-freq-ratio-to-skip-merge=1000", "disable-phi-elim-edge-splitting=true"),
    *("disable-preheader-prot=true", "force-precise-rotation-cost=true"),
    *("greedy-reverse-local-assignment=true", "grow-region-complexity-budget=0"),
    *("join-globalcopies=false", "join-splitedges=true", "lsr-drop-solution=true"),
    *("machine-sink-split=false", "phi-elim-split-all-critical-edges=true"),
    *("pre-RA-sched=list-burr", "regalloc-csr-first-time-cost=20000"),
    *("split-spill-mode=default", "split-spill-mode=size", "tail-dup-placement=false"),
    "tail-merge-size=2",
)
_FOR_ANY_FUNCTION = (
    *(f"skip {name}" for name in _SKIPS),
    *(f"run {pipeline}" for pipeline in _RUNS),
    *(f"set {setting}" for setting in _SETTINGS),
    *("attribute no-jump-tables=true", "merge-tails 1", "merge-tails 2"),
)
_SCHEDULERS = ("set pre-RA-sched=list-hybrid", "set pre-RA-sched=list-ilp")
_DIRECTIONS = ("set misched-prera-direction=topdown", "set misched-prera-direction=bottomup")
SHARE_SAVES = "share saves"
_POST_INDEXING = "set lsr-preferred-addressing-mode=postindexed"

_FOR_A_FAMILYS_FUNCTION: frozendict[str, tuple[str, ...]] = frozendict(
    arm=(
        *_SCHEDULERS,
        _POST_INDEXING,
        *("skip arm-prera-ldst-opt", "skip if-converter", "set enable-misched=true"),
        *("set pre-RA-sched=source", "set join-globalcopies=true"),
    ),
    riscv=(
        *_SCHEDULERS,
        *_DIRECTIONS,
        *(SHARE_SAVES, "set misched-cluster=false", "set riscv-disable-cost-per-use=true"),
        *("attribute tune-cpu=rocket", "attribute tune-cpu=sifive-7-series"),
    ),
    aarch64=(
        *_DIRECTIONS,
        *(_POST_INDEXING, SHARE_SAVES),
        *("attribute tune-cpu=cortex-a53", "attribute tune-cpu=neoverse-n1"),
        *("set disable-cgp-ext-ld-promotion=true", "set consthoist-gep=true"),
    ),
    x86=(
        "set pre-RA-sched=list-ilp",
        *("set misched-prera-direction=topdown", "skip x86-fixup-leas", "skip x86-cf-opt"),
        *("set no-phi-elim-live-out-early-exit=true", "set twoaddr-reschedule=false"),
        *("set x86-br-merging-base-cost=-1", "set x86-br-merging-base-cost=8"),
        "attribute tune-cpu=znver3",
    ),
    other=(),
)
REORDER_BLOCKS = "reorder-blocks"
REWRITES = tuple(
    f"rewrite {kind}" for kind in ("fall-through", "recompute", "slide", "swap", "weights")
)
"""These, and `REORDER_BLOCKS`, take a seed. plugin/cpp/rewrites.h describes them."""

OFFSETS = tuple(f"offset {size}" for size in (0, 16, 32, 48))
"""How many bytes into a cache line a function starts."""
LAYOUTS = (
    *("set enable-ext-tsp-block-placement=true", "set force-precise-rotation-cost=true"),
    *("set tail-dup-placement=false", "set tail-dup-placement-aggressive-threshold=12"),
    *("set align-all-nofallthru-blocks=4", "set align-all-nofallthru-blocks=5"),
    *("set greedy-reverse-local-assignment=true", "set split-spill-mode=size"),
    *("set regalloc-csr-first-time-cost=20000", "skip block-placement"),
)
"""The choices for speed that come too late to change how even -ffast-math rounds."""
THREAD_DISPATCH = ("set tail-dup-pred-size=1000", "set tail-dup-size=12")
"""These give each case of a switch in a loop its own copy of the jump to the next."""
_FOR_SPEED = (
    *("skip Loop Strength Reduction", "skip machine-scheduler", "skip early-machinelicm"),
    *("skip machine-sink", "set lsr-insns-cost=false", "set lsr-drop-solution=true"),
    *("set pre-RA-sched=list-ilp", "set misched-prera-direction=topdown", "run sink"),
    *("set tail-dup-size=6", "set switch-peel-threshold=30"),
    *("attribute no-jump-tables=true", "run separate-const-offset-from-gep"),
)
KEEP_SELECTS = "set x86-cmov-converter=false"
_FOR_SPEED_ON_X86 = (
    *(KEEP_SELECTS, "set x86-cmov-converter-force-all=true"),
    *("set x86-br-merging-base-cost=-1", "set x86-br-merging-base-cost=8"),
    *("attribute tune-cpu=znver3", "attribute tune-cpu=icelake-server"),
    "set x86-experimental-pref-innermost-loop-alignment=6",
)

OMISSIONS = ("licm", "indvars", "reassociate")
"""The optimiser's passes that a function may do without. None of them removes dead code."""

OUTLINE_BY_BYTES = "outline by-bytes"
_FOR_ANY_MODULE = (
    *("optimise as-Oz", "omit licm", "inline-at-most 100", "inline-at-most 300"),
    *("set enable-load-pre=false", "set enable-pre=false"),
)
_FOR_A_FAMILYS_MODULE: frozendict[str, tuple[str, ...]] = frozendict(
    arm=("set global-merge-group-by-use=false",),
    riscv=(OUTLINE_BY_BYTES, "order by-calls", "set global-merge-group-by-use=false"),
    aarch64=("set global-merge-group-by-use=false",),
    x86=(OUTLINE_BY_BYTES, "set jump-is-expensive=true"),
    other=(),
)
DEFER_LOOPS = "defer loops"
"""Under full LTO, has the compiles leave vectorisation and unrolling to the link."""
DEFER = "defer optimisation"
"""Under LTO, has the compiles leave their modules unoptimised, so that the link decides more."""
SIMPLIFY_FIRST = "run-first thinlto-pre-link<Oz>,function(lower-constant-intrinsics)"
"""Has a full link start with what the compiles usually do."""
_FOR_A_FULL_LINK = (
    SIMPLIFY_FIRST,
    "run-last ipsccp,globalopt,deadargelim,constmerge,globaldce",
)


def function_choices(family: Family) -> tuple[str, ...]:
    """What a recipe may choose.

    - `skip PASS`: leave out an optional pass of the code generator.
    - `run PIPELINE`: run passes of the optimiser once more, after all its others.
    - `set OPTION=VALUE`: give one of LLVM's options a value while this function is compiled.
    - `attribute NAME=VALUE`: set an attribute of the function.
    - `merge-tails N`: keep one copy of the ends of blocks that are alike for N instructions.
    - `share saves`: call shared code to save and restore registers, as -msave-restore does.
    """
    return _FOR_ANY_FUNCTION + _FOR_A_FAMILYS_FUNCTION[family]


def speed_choices(family: Family) -> tuple[str, ...]:
    """What a recipe may choose for a hot function, in the words of `function_choices`."""
    return LAYOUTS + _FOR_SPEED + (_FOR_SPEED_ON_X86 if family == "x86" else ())


def module_options(family: Family, *, is_full_link: bool) -> tuple[str, ...]:
    """What a plan may choose for a whole module, which under LTO is the whole program.

    - `optimise as-Oz`: treat functions that are built at -Os as if they were built at -Oz.
    - `omit PASS`: leave out a pass of the optimiser.
    - `inline-at-most N`: keep calls of functions with over N instructions, unless a rule says no.
    - `outline by-bytes`: run the machine outliner, with the true sizes of instructions and calls.
    - `order by-calls`: put functions near their callers.
    - `run-first PIPELINE`, `run-last PIPELINE`: run passes before or after the link's own.
    """
    options = _FOR_A_FAMILYS_MODULE[family] + _FOR_ANY_MODULE
    return _FOR_A_FULL_LINK + options if is_full_link else options


def with_choice(choices: tuple[str, ...], choice: str) -> tuple[str, ...]:
    """Some choices and one more, without any that gives the same thing another value."""
    return (*(other for other in choices if subject_of(other) != subject_of(choice)), choice)


def subject_of(choice: str) -> str:
    """A choice without its value or its number."""
    return re.sub(r"=.*| \d+$", "", choice)


_KNOWN = frozenset(
    choice
    for family in get_args(Family)
    for choices in (function_choices(family), module_options(family, is_full_link=True))
    for choice in (*choices, *speed_choices(family), *THREAD_DISPATCH, *OFFSETS, DEFER, DEFER_LOOPS)
)


def is_known(choice: str) -> bool:
    """Whether a plan may make a choice, for a function or for a module."""
    kind, _, seed = choice.rpartition(" ")
    return choice in _KNOWN or (kind in (REORDER_BLOCKS, *REWRITES) and seed.isdecimal())
