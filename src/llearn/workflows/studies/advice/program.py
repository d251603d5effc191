"""Advice on time that is spread over a whole program, and so shows in no one loop."""

import re
from collections import defaultdict
from collections.abc import Iterator

from llearn.core.sampling.recording import KERNEL
from llearn.workflows.studies.advice.evidence import Advice
from llearn.workflows.studies.heat.functions import Heat, HotFunction, Site, first_own
from llearn.workflows.studies.sources import Sources

_SHORT_FUNCTION_BYTES = 400
_LEAST_SHARE, _LEAST_KERNEL_SHARE = 0.1, 0.25
_NAMED = 3
_ALLOCATOR = re.compile(r"(_+\w+_)?((m|c|re)alloc|free|memalign)(_\w+)?|_Z(n[wa]|d[la]Pv).*")
_LTO_SYMBOL = re.compile(r"\.(lto_priv|llvm)\.")


def program_advice(heat: Heat, sources: Sources) -> Iterator[tuple[Advice, Site]]:
    """Each piece of advice, with the call that it concerns most."""
    yield from _calls_between_files(heat, sources)
    yield from _allocation(heat)
    yield from _kernel(heat)


def _calls_between_files(heat: Heat, sources: Sources) -> Iterator[tuple[Advice, Site]]:
    callees: dict[HotFunction, float] = defaultdict(float)
    sites: dict[Site, float] = defaultdict(float)
    for (leaf, *callers), share in heat.stacks.items():
        callee, caller = leaf.function, callers[0].function if callers else leaf.function
        if _could_be_inlined_by_lto(callee, caller) and not _is_in_a_loop(leaf):
            callees[callee] += share
            sites[callers[0]] += share
    total = sum(callees.values())
    if total < _LEAST_SHARE or len(callees) < _NAMED or _has_lto(heat, sources):
        return
    hottest = sorted(callees, key=lambda function: -callees[function])[:_NAMED]
    advice = Advice(
        "lto",
        "Calls between files are not inlined",
        f"{total:.0%} of the time is in {len(callees)} short functions that other files call, such "
        f"as {', '.join(f'`{function.symbol}`' for function in hottest)}.",
        "Compile and link with `-flto`. A profile helps the compiler to inline the right ones.",
        total,
        certainty=0.25,
    )
    yield advice, max(sites, key=sites.__getitem__)


def _could_be_inlined_by_lto(callee: HotFunction, caller: HotFunction) -> bool:
    """Another file can only call a static function through a pointer."""
    if not (callee.module and caller.module) or callee.module.name == caller.module.name:
        return False
    is_short = callee.size <= _SHORT_FUNCTION_BYTES
    return is_short and callee.program == caller.program and not callee.source


def _is_in_a_loop(site: Site) -> bool:
    """Inlining gains little in a function that spends its time in a loop of its own."""
    code = site.function.code
    return bool(code and code.loop_at(site.address))


def _has_lto(heat: Heat, sources: Sources) -> bool:
    """Whether the build asks for LTO, or the program shows signs of it."""
    for function in heat.functions:
        if (function.module and function.module.lto) or _LTO_SYMBOL.search(function.symbol):
            return True
        if function.source in ("<artificial>", "ld-temp.o"):
            return True
        for stack in set(function.places.values()):
            modules = filter(None, (sources.module_of(place.file) for place in stack))
            if len({module.name for module in modules}) > 1:
                return True
    return False


def _allocation(heat: Heat) -> Iterator[tuple[Advice, Site]]:
    sites: dict[Site, float] = defaultdict(float)
    for stack, share in heat.stacks.items():
        in_library = (site.function for site in stack if site.function.is_library)
        own = first_own(stack)
        if own and any(_ALLOCATOR.fullmatch(function.symbol) for function in in_library):
            sites[own] += share
    if (total := sum(sites.values())) >= _LEAST_SHARE:
        advice = Advice(
            "allocation",
            "Much of the time goes on allocating memory",
            f"`malloc`, `free` and the like take {total:.0%} of it, and most from this call.",
            "Reuse objects or take them from a pool, or link a faster allocator such as mimalloc.",
            total,
            certainty=0.4,
        )
        yield advice, max(sites, key=sites.__getitem__)


def _kernel(heat: Heat) -> Iterator[tuple[Advice, Site]]:
    kernel = next((function for function in heat.functions if function.symbol == KERNEL), None)
    if kernel is None or kernel.share < _LEAST_KERNEL_SHARE or not kernel.callers:
        return
    site = max(kernel.callers, key=kernel.callers.__getitem__)
    advice = Advice(
        "kernel",
        "Much of the time is spent in the kernel",
        f"System calls and page faults take {kernel.share:.0%} of it, and "
        f"{kernel.callers[site]:.0%} comes from this line.",
        "Read and write in larger pieces, and reuse memory in place of getting new pages.",
        kernel.share,
        certainty=0.4,
    )
    yield advice, site
