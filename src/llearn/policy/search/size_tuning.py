"""Tune for size: build the program, search, and confirm the result with the real build."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llearn.core import UserError
from llearn.policy.choices import DEFER, SIMPLIFY_FIRST
from llearn.policy.compile.builder import Build, Builder, Unit
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.lto import LinkUnit, compile_for_link
from llearn.policy.compile.objects import Elf
from llearn.policy.evaluate.comparison import Pair
from llearn.policy.plan import Plan
from llearn.policy.search.batches import BatchSearch
from llearn.policy.search.size import SizeSearch, toggled
from llearn.policy.search.subject import Subject
from llearn.policy.search.tuning import Tuning

# A compile with the plugin, in a sandbox, takes longer than in the user's own build.
_SHARE_OF_A_PLAIN_BUILD = 0.85
_HANDICAP = 1.025
# In builds, and at most as a share of the budget: what the comparison with stock flags takes.
_BUILDS_FOR_BASELINES, _MOST_FOR_BASELINES = 6, 0.1


def tune_link_for_size(tuning: Tuning, unit: LinkUnit) -> list[Plan]:
    """Give the plan of a link with LTO, and an empty one for each file that it builds without."""
    plain = unit.link(None)
    tuning.spending.add([plain.seconds])
    seconds = plain.seconds + sum(each.seconds for each in tuning.units)
    tuning.spending.plain_seconds = _SHARE_OF_A_PLAIN_BUILD * seconds
    plain_bytes = Elf(plain.program).size().allocated
    unit, start = _deferred_if_promising(tuning, unit, plain_bytes)
    subject = replace(Subject.of_link(unit, tuning.units), start=start, plain_bytes=plain_bytes)
    search = _search(subject, tuning, tuning.spending.share_of([plain]))

    plans = tuning.for_link(search.best_plans()[0], unit.kind)
    try:
        tuned = unit.link(tuning.draft_of(plans[:1]))
    except LinkError:
        tuned = plain
    tuning.spending.add([tuned.seconds])
    if Elf(tuned.program).size() >= Elf(plain.program).size():
        plans, tuned = tuning.for_link(Plan(), unit.kind), plain
    tuning.comparison.add_link(plain, tuned)
    return plans


def _deferred_if_promising(
    tuning: Tuning, stock: LinkUnit, plain_bytes: int
) -> tuple[LinkUnit, Plan]:
    """Choose between the usual bitcode and unoptimised bitcode, with the plan to start from.

    The second leaves the search more to decide, so it is taken even if it starts a little behind.
    """
    modules, plan = [unit.module for unit in tuning.units], Plan(link=stock.kind, options=(DEFER,))
    folder = tuning.checkpoint.folder / ".deferred"
    outcomes = compile_for_link(modules, stock.kind, tuning.builder, folder, tuning.jobs, plan)
    units = [outcome for outcome in outcomes if isinstance(outcome, Unit)]
    tuning.spending.add([unit.seconds for unit in units])
    deferred = replace(stock, inputs=tuple(unit.bitcode for unit in units))
    starts = [plan, toggled(plan, SIMPLIFY_FIRST)] if stock.kind == "full" else [plan]
    sizes = []
    for start in starts if len(units) == len(modules) else ():
        with contextlib.suppress(LinkError):
            build = deferred.link(start)
            tuning.spending.add([build.seconds])
            sizes.append((Elf(build.program).size().allocated, start))
    size, start = min(sizes, key=lambda pair: pair[0], default=(math.inf, plan))
    return (deferred, start) if size < _HANDICAP * plain_bytes else (stock, Plan())


def tune_modules_for_size(tuning: Tuning, linker: Linker | None) -> list[Plan]:
    """Give each unit's plan. With a linker, only what the linked program keeps counts."""

    def link(builds: list[Build]) -> bytes:
        if not linker:
            return b""
        objects = [build.output for build in builds]
        return linker.link(objects, tuning.checkpoint.folder / ".link").read_bytes()

    plain = _build_from_source(tuning, None)
    for failure in filter(None, (build.compiled.failure for build in plain)):
        raise UserError(f"{failure.path} does not compile: {failure.headline}.", "Leave it out.")
    tuning.spending.plain_seconds = _SHARE_OF_A_PLAIN_BUILD * sum(build.seconds for build in plain)
    # The plugin identifies a module when the optimiser starts, which it did not for the bitcode.
    tuning.units = [
        replace(unit, identity=build.report.identity, contents=build.report.contents)
        for unit, build in zip(tuning.units, plain, strict=True)
    ]
    plain_program = link(plain)
    subject = Subject.of_modules(tuning.builder, tuning.units, plain_program)
    search = _search(subject, tuning, tuning.spending.share_of(plain))

    plans = search.best_plans()
    tuned = _build_from_source(tuning, tuning.draft_of(tuning.named(plans)))
    # A module that stands alone and did not shrink is left as LLVM has it. So is a whole program.
    reverted = {
        number
        for number, (before, after) in enumerate(zip(plain, tuned, strict=True))
        if not after.output
        or (
            not linker
            and search.first_program.is_independent(number)
            and _bytes([after]) >= _bytes([before])
        )
    }
    tuned = _reverting(reverted, tuned, plain)
    program = link(tuned)
    if linker:
        has_gained = Elf(program).size() < Elf(plain_program).size()
    else:
        has_gained = _bytes(tuned) <= _bytes(plain)
    if not has_gained:
        reverted, tuned, program = set(range(len(plans))), plain, plain_program

    _compare(tuning, plain, tuned, search, reverted)
    if linker:
        tuning.comparison.add_program(plain_program, program)
    return tuning.named(_reverting(reverted, plans, [Plan()] * len(plans)))


def _search(subject: Subject, tuning: Tuning, share_of_a_build: float) -> BatchSearch:
    """Three builds go to the search's last checks, and one to the confirmation."""
    builds = tuning.spending.budget.builds
    for_baselines = min(_BUILDS_FOR_BASELINES / builds, _MOST_FOR_BASELINES) if builds else 0
    search = SizeSearch(subject, tuning, 4 * share_of_a_build + for_baselines)
    search.run()
    return search.batches


def _build_from_source(tuning: Tuning, policy: Path | None) -> list[Build]:
    build = functools.partial(_build_unit, tuning.builder)
    return tuning.build_all(build, [policy] * len(tuning.units))


def _build_unit(builder: Builder, unit: Unit, policy: Path | None) -> Build:
    return builder.build(unit.module, policy)


def _compare(
    tuning: Tuning, plain: list[Build], tuned: list[Build], search: BatchSearch, reverted: set[int]
) -> None:
    """Fill in the comparison. Only the search's builds know each function's allocated bytes."""
    names, comparison = [unit.module.name for unit in tuning.units], tuning.comparison
    for name, before, after in zip(names, plain, tuned, strict=True):
        comparison.add(name, before, after)
        comparison.add_frames(before.report, after.report)
    first = search.first_program.modules
    last = _reverting(reverted, search.best_program.modules, first)
    code = dict(zip(names, zip(first, last, strict=True), strict=True))
    comparison.functions = [
        replace(
            function, allocated=Pair(*(c.size_of(function.name) for c in code[function.module]))
        )
        for function in comparison.functions
    ]


def _reverting[Item](numbers: set[int], tuned: Sequence[Item], plain: Sequence[Item]) -> list[Item]:
    return [plain[number] if number in numbers else item for number, item in enumerate(tuned)]


def _bytes(builds: list[Build]) -> int:
    return sum(Elf(build.output).size().allocated for build in builds)
