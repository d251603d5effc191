"""Tune for size: search inlining and allocation in batches, then confirm with real builds."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llearn.core import UserError
from llearn.policy.compile.builder import Build, Builder, Unit
from llearn.policy.compile.link import Linker
from llearn.policy.compile.objects import Elf
from llearn.policy.evaluate.comparison import ModuleChange, Pair
from llearn.policy.file import Policy
from llearn.policy.plan import EVERY, Plan, Recipe, Rules
from llearn.policy.search.batches import BatchSearch
from llearn.policy.search.knobs.allocation import AllocationKnob
from llearn.policy.search.knobs.inlining import InliningKnob, decision
from llearn.policy.search.tuning import Tuning

# The search ends once this many rounds together have saved less than this share.
_PATIENCE, _LEAST_PROGRESS = 12, 0.0003


def tune_for_size(tuning: Tuning, linker: Linker | None) -> list[Plan]:
    """Give each unit's plan. With a linker, only what the linked program keeps counts."""

    def link(builds: list[Build]) -> bytes:
        if not linker:
            return b""
        objects = [build.output for build in builds]
        return linker.link(objects, tuning.checkpoint.folder / ".link").read_bytes()

    plain = _build_from_source(tuning, None)
    tuning.spending.plain_seconds = sum(build.seconds for build in plain)
    # The plugin identifies a module when the optimiser starts, which it did not for the bitcode.
    pairs = zip(tuning.units, plain, strict=True)
    tuning.units = [replace(unit, identity=build.report.identity) for unit, build in pairs]
    plain_program = link(plain)
    search = _search(tuning, plain, Elf(plain_program) if linker else None)

    plans, draft = search.best_plans(), tuning.checkpoint.folder / ".policy"
    tuning.policy_of(plans).save(draft)
    tuned = _build_from_source(tuning, draft)
    # A module that stands alone and did not shrink is left as LLVM has it. So is a whole program.
    reverted = {
        number
        for number, (before, after) in enumerate(zip(plain, tuned, strict=True))
        if search.first_program.is_independent(number) and _bytes([after]) >= _bytes([before])
    }
    tuned = _reverting(reverted, tuned, plain)
    program = link(tuned)
    if (
        Elf(program).size() >= Elf(plain_program).size()
        if linker
        else _bytes(tuned) > _bytes(plain)
    ):
        reverted, tuned, program = set(range(len(plans))), plain, plain_program

    _compare(tuning, plain, tuned, search, reverted)
    if linker:
        tuning.comparison.linked = ModuleChange.of("linked program", plain_program, program)
    return _reverting(reverted, plans, [Plan()] * len(plans))


def _search(tuning: Tuning, plain: list[Build], plain_program: Elf | None) -> BatchSearch:
    knobs = (InliningKnob(), AllocationKnob(tuning.seed))
    search = BatchSearch(tuning.units, knobs, tuning.builder, tuning.jobs, tuning.spending)
    if plain_program:
        search.count_only_what_is_kept_in(plain_program)
    if not tuning.resume(search):
        search.start_from(_shipped_policys_decisions(search, tuning.units))
    # One build goes to the last check, and one to the build from source.
    reserved_share = 2 * tuning.spending.share_of(plain)
    while tuning.spending.share + reserved_share < 1 and search.step():
        tuning.end_round(search)
        curve = tuning.curve
        if len(curve) > _PATIENCE and curve[-1] - curve[-1 - _PATIENCE] < _LEAST_PROGRESS:
            break
    search.check()
    return search


def _shipped_policys_decisions(search: BatchSearch, units: list[Unit]) -> Plan:
    """Write down what the trained models decide for this code, as a plan that can be varied."""
    (trained,) = Policy.load("size").plans
    rules: Rules = {}
    recipes: dict[str, Recipe] = {}
    for build in search.build_each([(unit, trained) for unit in units]):
        sites = (site for in_caller in build.report.calls_in.values() for site in in_caller)
        rules |= {s.callee: {EVERY: decision(s.inlined)} for s in sites if s.inlined != s.default}
        recipes |= build.report.predicted_recipes
    return Plan(inline=rules, allocate=recipes)


def _build_from_source(tuning: Tuning, policy: Path | None) -> list[Build]:
    build = functools.partial(_build_or_stop, tuning.builder)
    return tuning.build_all(build, [policy] * len(tuning.units))


def _build_or_stop(builder: Builder, unit: Unit, policy: Path | None) -> Build:
    build = builder.build(unit.module, policy)
    if failure := build.compiled.failure:
        raise UserError(f"{failure.path} does not compile: {failure.headline}.", "Leave it out.")
    return build


def _compare(
    tuning: Tuning, plain: list[Build], tuned: list[Build], search: BatchSearch, reverted: set[int]
) -> None:
    """Fill in the comparison. Only the search's builds know each function's allocated bytes."""
    names, comparison = [unit.module.name for unit in tuning.units], tuning.comparison
    for name, before, after in zip(names, plain, tuned, strict=True):
        comparison.add(name, before, after)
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
