"""Estimate heat from a compiler's profile: each block's predicted cycles times how often it ran."""

import itertools

from llearn.core import Jobs, Module
from llearn.core.llvm.compiler import Action
from llearn.workflows.studies.advice.rebuilds import Rebuilder
from llearn.workflows.studies.findings import CostedFunction
from llearn.workflows.studies.heat.functions import Heat, HotFunction, Site

_MOST_FUNCTIONS, _LEAST_SHARE = 8, 0.01


def estimated_heat(
    costliest: list[CostedFunction], modules: dict[str, Module], rebuilder: Rebuilder, jobs: Jobs
) -> Heat:
    """The heat of the costliest functions, whose modules are compiled again for their code."""
    wanted = [f for f in costliest[:_MOST_FUNCTIONS] if (f.share or 0) >= _LEAST_SHARE]
    names = [name for name in dict.fromkeys(f.module for f in wanted) if name in modules]
    builds = jobs.run(
        lambda name: rebuilder.by_clang(modules[name].with_default_level(), Action("blocks")),
        names,
        "hot files",
    )
    compiled = {
        (name, function.symbol): function
        for name, rebuilt in zip(names, builds, strict=True)
        for function in (rebuilt.functions if rebuilt else ())
    }
    functions = []
    for costed in wanted:
        if function := compiled.get((costed.module, costed.name)):
            function.module = modules[costed.module]
            _spread(costed, function)
            functions.append(function)
    shares = ((Site(f, address), share) for f in functions for address, share in f.heat.items())
    return Heat(functions, {(site,): share for site, share in shares})


def _spread(costed: CostedFunction, function: HotFunction) -> None:
    """Give the instructions of each block equal parts of its share."""
    addresses = function.addresses
    for block in costed.blocks:
        start = function.start + block.offset
        from_start = itertools.dropwhile(start.__gt__, addresses)
        inside = list(itertools.takewhile((start + block.size).__gt__, from_start))
        for address in inside if block.cost else ():
            function.heat[address] = (costed.share or 0) * block.cost / costed.cost / len(inside)
