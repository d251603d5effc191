"""Complete the call stacks that were cut short, as deep recursion cuts them, from the others."""

from collections import defaultdict

from llearn.workflows.studies.heat.functions import HotFunction, Site

type Stacks = dict[tuple[Site, ...], float]
_NEARLY_ALL = 0.9
_MOST_ADDED = 8


def stitched(stacks: Stacks) -> Stacks:
    """Where a stack ends in a function that is nearly always called from one place, add that."""
    callers: dict[HotFunction, dict[Site, float]] = defaultdict(lambda: defaultdict(float))
    for stack, share in stacks.items():
        # For a recursive function, this keeps the call from outside it.
        outermost = {site.function: depth for depth, site in enumerate(stack)}
        for function, depth in outermost.items():
            if depth + 1 < len(stack):
                callers[function][stack[depth + 1]] += share
    usual = {}
    for function, sites in callers.items():
        site = max(sites, key=sites.__getitem__)
        if sites[site] >= _NEARLY_ALL * sum(sites.values()):
            usual[function] = site
    whole: Stacks = defaultdict(float)
    for stack, share in stacks.items():
        added: list[Site] = []
        while len(added) < _MOST_ADDED and (caller := usual.get((added or stack)[-1].function)):
            added.append(caller)
        whole[*stack, *added] += share
    return dict(whole)
