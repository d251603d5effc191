"""The changes that are worth trying on a hot function, given what its sites do."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from llearn.policy.choices import (
    KEEP_SELECTS,
    LAYOUTS,
    OFFSETS,
    THREAD_DISPATCH,
    Family,
    speed_choices,
    subject_of,
    with_choice,
)
from llearn.policy.plan import Recipe, Rework
from llearn.policy.plugin.report import LoopSite
from llearn.policy.search.knobs.recipes import mutated
from llearn.policy.speed.building.probes import SiteProfile
from llearn.policy.speed.moves.steps import AT_LOOPS, FOR_A_FUNCTION, subject_of_step, with_step

type Change = Callable[[Recipe], Recipe]

WEIGH_BRANCHES = "lay out by measured branch weights"
_LEAST_SHARE = 0.003
_SECONDS_OF_A_MISS, _SECONDS_OF_A_CALL = 4e-9, 2e-9
_HARD_TO_PREDICT = 0.05
_MOST_UNROLLED, _MOST_FULLY_UNROLLED = 800, 5000
_MOST_TRIPS_TO_PEEL = 12
_ALLOCATION_SEEDS = 6


@dataclass(frozen=True)
class Move:
    """One change to a function's recipe."""

    text: str
    """What it does, for the user. No other move of the function has the same."""
    kind: str
    """What a model of moves knows it by."""
    subject: str
    """Moves with one subject take each other's place."""
    change: Change
    share: float
    """How much of the program's time it could bear on."""
    features: dict[str, float] = field(default_factory=dict)
    several: tuple[Move, ...] = ()
    """The moves that it is made of, if it is not a single one."""

    @property
    def parts(self) -> tuple[Move, ...]:
        return self.several or (self,)


def together(moves: Sequence[Move]) -> Move:
    """Some moves as one."""
    if len(moves) == 1:
        return moves[0]
    text = "; ".join(move.text for move in moves)

    def change(recipe: Recipe) -> Recipe:
        return functools.reduce(lambda so_far, move: move.change(so_far), moves, recipe)

    return Move(text, "several", text, change, max(m.share for m in moves), several=tuple(moves))


@dataclass(frozen=True)
class MoveMaker:
    """Makes the moves of one function."""

    family: Family
    share: float
    """The function's share of the program's time."""
    seconds: float
    """The program's time."""
    profile: SiteProfile | None
    """None if the function cannot be reworked."""
    has_profile: bool
    """Whether the build has a profile of its own."""

    def inlining(self) -> Iterator[Move]:
        """A move for each callee whose calls may take enough of the time."""
        if not ((profile := self.profile) and self.share):
            return
        calls: Counter[str] = Counter()
        for number, site in enumerate(profile.sites):
            calls.update({callee.name: profile.runs(number) for callee in site.callees})
        callees = {callee.name: callee for site in profile.sites for callee in site.callees}
        for name, count in calls.items():
            if (share := count * _SECONDS_OF_A_CALL / self.seconds) > _LEAST_SHARE / 3:
                features = {"size": callees[name].instructions, "number": callees[name].is_direct}
                change = functools.partial(_inline, name)
                yield self._move(f"inline {name}", "inline", change, min(share, 1), features)

    def others(self) -> Iterator[Move]:
        """The moves to make once inlining is settled."""
        for choice in (*OFFSETS, *(speed_choices(self.family) if self.profile else LAYOUTS)):
            change = functools.partial(_choose, [choice])
            kind = "offset" if choice in OFFSETS else choice
            yield dataclasses.replace(
                self._move(choice, kind, change, self.share), subject=subject_of(choice)
            )
        for seed in range(_ALLOCATION_SEEDS):
            change = functools.partial(_reallocate, seed)
            text = f"allocate registers otherwise ({seed})"
            move = self._move(text, "allocate", change, self.share)
            yield dataclasses.replace(move, subject="allocate")
        if not (profile := self.profile):
            return
        yield self._move(WEIGH_BRANCHES, "weights", functools.partial(_weigh, profile), self.share)
        if self._features["switches"]:
            text = "give each case of a switch its own jump to the next"
            change = functools.partial(_choose, THREAD_DISPATCH)
            yield self._move(text, "thread", change, self.share)
        for step in FOR_A_FUNCTION:
            yield self._move(step, step, functools.partial(_take, profile, [step]), self.share)
        for number, site in enumerate(profile.sites):
            if site.loop and self.share * profile.share_of_loop(number) > _LEAST_SHARE:
                yield from self._at_loop(profile, number, site.loop)
        yield from self._at_branches(profile)

    def _move(
        self,
        text: str,
        kind: str,
        change: Change,
        share: float,
        features: Mapping[str, float] = frozendict(),
    ) -> Move:
        return Move(text, kind, text, change, share, self._features | dict(features))

    @functools.cached_property
    def _features(self) -> dict[str, float]:
        if not (profile := self.profile):
            return {"has_profile": self.has_profile}
        sites = list(enumerate(profile.sites))
        instructions = sum(site.instructions * profile.runs(n) for n, site in sites) + 1

        def missed(kind: str) -> float:
            misses = sum(profile.misses(n) for n, site in sites if site.kind == kind)
            return misses * _SECONDS_OF_A_MISS / (self.share * self.seconds)

        def density(*kinds: str) -> float:
            return sum(profile.runs(n) for n, site in sites if site.kind in kinds) / instructions

        return {
            "has_profile": self.has_profile,
            "function_size": sum(site.instructions for _, site in sites),
            "function_pace": 1e9 * self.share * self.seconds / instructions,
            "missed_branches": missed("branch"),
            "missed_selects": missed("select"),
            "branches": density("branch"),
            "selects": density("select"),
            "switches": density("switch", "indirectbr"),
        }

    def _at_site(
        self, text: str, steps: list[str], share: float, features: dict[str, float]
    ) -> Move:
        """A move that goes by the first of its steps."""
        assert self.profile
        verb, number, *_ = steps[0].split()
        change: Change = functools.partial(_take, self.profile, steps)
        move = self._move(text, verb, change, share, features | {"number": int(number)})
        if verb == "predicate" and self.family == "x86":
            # The code generator would otherwise turn some of the new selects back into branches.
            move = dataclasses.replace(
                move, change=lambda recipe: _choose([KEEP_SELECTS], change(recipe))
            )
        return dataclasses.replace(move, subject=subject_of_step(steps[0]))

    def _at_loop(self, profile: SiteProfile, site: int, loop: LoopSite) -> Iterator[Move]:
        share, trips = self.share * profile.share_of_loop(site), profile.trips(site)
        inside = (
            n
            for n, each in enumerate(profile.sites)
            if site in each.loops and each.kind == "branch"
        )
        missed = sum(map(profile.misses, inside))
        features = {
            "size": loop.instructions,
            "trips": trips,
            "missed": missed * _SECONDS_OF_A_MISS / (share * self.seconds),
            "pace": 1e9 * share * self.seconds / (profile.runs(site) * loop.instructions + 1),
            **{name: getattr(loop, name) for name in _LOOP_FEATURES},
        }
        where = _name_of("loop", loop.place, site)
        for verb, numbers in _numbers_for(loop, trips).items():
            for number in numbers:
                text = _LOOP_TEXTS[verb].format(loop=where, number=number)
                yield self._at_site(text, [f"{verb} {number} at {site}"], share, features)
        nest = {n: s.loop for n, s in enumerate(profile.sites) if s.loop and site in s.loops}
        bounds = {n: each.most_iterations for n, each in nest.items() if each.most_iterations}
        copies = max(
            math.prod(bounds.get(n, 1) for n in profile.sites[inner].loops if n in nest)
            for inner in nest
        )
        is_bounded = site in bounds and all(
            count in AT_LOOPS["repeat"] for count in bounds.values()
        )
        if is_bounded and copies * loop.instructions <= _MOST_FULLY_UNROLLED:
            steps = [f"repeat {bounds[n]} at {n}" for n in sorted(bounds, key=site.__ne__)]
            features |= {"is_full": True}
            yield self._at_site(f"unroll {where} fully", steps, share, features)

    def _at_branches(self, profile: SiteProfile) -> Iterator[Move]:
        hard = []
        for number, site in enumerate(profile.sites):
            if site.kind not in ("branch", "select") or not (runs := profile.runs(number)):
                continue
            own = profile.share_of_loop(site.loops[0]) if site.loops else 1
            missed = profile.misses(number) * _SECONDS_OF_A_MISS / self.seconds
            share = min(self.share * own, missed + runs * _SECONDS_OF_A_CALL / self.seconds)
            if share < _LEAST_SHARE:
                continue
            rate, taken = profile.misses(number) / runs, profile.counts[number][0] / runs
            features = {"miss_rate": rate, "missed": missed / share, "bias": max(taken, 1 - taken)}
            where = _name_of(site.kind, site.place, number)
            if site.kind == "select":
                text, step = f"keep {where} free of branches", f"predicate 1 at {number}"
                if rate < _HARD_TO_PREDICT:
                    text, step = f"make {where} a branch", f"branch {round(taken)} at {number}"
                yield self._at_site(text, [step], share, features)
            sizes = dict.fromkeys(filter(None, (site.narrow_region, site.wide_region)))
            for size in sizes:
                reach = 1 if size == site.narrow_region else 2
                text = f"if-convert {where}" + (" and what follows" if reach > 1 else "")
                move = self._at_site(
                    text, [f"predicate {reach} at {number}"], share, features | {"size": size}
                )
                yield move
                if rate > _HARD_TO_PREDICT and size == min(sizes):
                    hard.append(move)
        if len(hard) > 1:
            share = min(sum(move.share for move in hard), self.share)
            text = f"if-convert {len(hard)} branches that are hard to predict"
            yield self._move(text, "predicate all", together(hard).change, share)


_LOOP_FEATURES = (
    *("loads", "stores", "calls", "floats", "blocks", "phis"),
    *("is_innermost", "is_countable", "has_float_recurrence"),
)
_LOOP_TEXTS = frozendict(
    unroll="unroll {loop} by {number}",
    repeat="unroll {loop} by {number}, keeping its tests",
    peel="peel {number} from {loop}",
    reciprocals="divide by multiplying in {loop}",
    vectorise="vectorise {loop} at width {number}",
    interleave="interleave {loop} by {number}",
    align="align {loop} to {number} bytes",
)


def _numbers_for(loop: LoopSite, trips: float) -> dict[str, list[int]]:
    """For each step at a loop, the numbers that could make sense there."""
    most = min(_MOST_UNROLLED / loop.instructions, 2 * trips)
    may_vectorise = loop.is_innermost and loop.is_countable and not loop.calls
    limits = {
        "unroll": most if loop.is_innermost else 0,
        "repeat": min(most, 4 if loop.is_innermost else 2),
        "peel": min(most, trips + 1) if trips < _MOST_TRIPS_TO_PEEL else 0,
        "reciprocals": loop.divisions,
        "vectorise": trips if may_vectorise and not loop.has_float_recurrence else 0,
        "interleave": trips / 2 if may_vectorise else 0,
        "align": math.inf if loop.is_innermost else 0,
    }
    return {verb: [n for n in AT_LOOPS[verb] if n <= limit] for verb, limit in limits.items()}


def _name_of(kind: str, place: str, site: int) -> str:
    return f"{kind} {site} ({place})" if place else f"{kind} {site}"


def _inline(callee: str, recipe: Recipe) -> Recipe:
    return replace(recipe, rework=Rework(inline=(*(recipe.rework or Rework()).inline, callee)))


def _choose(choices: Sequence[str], recipe: Recipe) -> Recipe:
    chosen = functools.reduce(with_choice, choices, recipe.choices)
    return replace(recipe, choices=tuple(sorted(chosen)))


def _reallocate(seed: int, recipe: Recipe) -> Recipe:
    return mutated(replace(recipe, mutations=()), [seed])


def _take(profile: SiteProfile, steps: Sequence[str], recipe: Recipe) -> Recipe:
    rework = recipe.rework or Rework()
    taken = functools.reduce(with_step, steps, rework.steps)
    return replace(recipe, rework=replace(rework, shape=profile.shape, steps=taken))


def _weigh(profile: SiteProfile, recipe: Recipe) -> Recipe:
    rework = replace(recipe.rework or Rework(), shape=profile.shape, weights=profile.weights())
    return replace(recipe, rework=rework)
