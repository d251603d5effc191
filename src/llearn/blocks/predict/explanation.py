"""Say why one block takes the cycles that it does."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from llearn.blocks.model.file import MEMORY_ASSUMPTIONS, Memory
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.bounds.timing import Timings
from llearn.blocks.predict.predictor import Costed, Predictor
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.text import disassemble
from llearn.core import UserError
from llearn.core.kernel import Array

MAX_INSTRUCTIONS = 1000
_BALANCING_ROUNDS = 300


@dataclass(frozen=True)
class Step:
    """One instruction's part in a block."""

    text: str
    micro_ops: int
    """The issue slots that it takes. A branch that joins the instruction before takes none."""
    latency: int
    """From its operands to its result, after any load."""
    critical: bool
    """Whether it is on the longest chain from one iteration to the next."""
    ports: dict[str, float]
    """The cycles for which it holds each unit, when the work is spread as well as it can be."""


@dataclass(frozen=True)
class Explanation:
    """A prediction with its reasons. Cycles are for one iteration."""

    cpu: str
    memory: Memory
    loop: bool
    fitted: bool
    cycles: float
    interval: tuple[float, float] | None
    """Nine in ten measurements of unseen blocks lay in such a range."""
    bottleneck: str
    bounds: dict[str, float]
    ports: dict[str, float]
    instructions: list[Step]

    @property
    def assumptions(self) -> str:
        way = "as a loop" if self.loop else "unrolled"
        return f"on {self.cpu}, {way}; {MEMORY_ASSUMPTIONS[self.memory]}"


def explain(block: bytes | str, predictor: Predictor, listing: str | None = None) -> Explanation:
    """Explain a block, given as bytes or hex. `listing` is its text, if that names symbols."""
    code = MachineCode.from_hex([block if isinstance(block, str) else block.hex()])
    costed = predictor.decode(code, {0: listing} if listing else None)
    found = predictor.predict(costed)
    texts = disassemble(next(iter(code)))
    if error := found.errors.get(0) or (len(texts) > MAX_INSTRUCTIONS and "it is too long"):
        remedy = f"Give a valid block of at most {MAX_INSTRUCTIONS:,} instructions."
        raise UserError(f"The block cannot be explained: {error}.", remedy)
    if listing and len(listing.splitlines()) == len(texts):
        texts = listing.splitlines()
    chain = found.analysis.bounds[0, Bound.DEPENDENCIES]
    critical = _with_each_slower(costed, predictor) > chain
    micro_ops, usage = _own_costs(costed, predictor)
    schedule, loop = predictor.model.schedule, bool(found.loop[0])
    units = usage @ _spread(usage.sum(axis=0), schedule.groups, len(schedule.unit_names))
    names = [schedule.unit_name(unit) for unit in range(len(schedule.unit_names))]
    latencies = costed.timings.records["latency"][costed.decoded.instructions["template"]]
    steps = zip(
        texts, micro_ops.tolist(), latencies.tolist(), critical.tolist(), units, strict=True
    )
    bounds = {bound.label(loop): _round(found.analysis.bounds[0, bound]) for bound in Bound}
    low, high = map(_round, found.interval[0])
    return Explanation(
        predictor.model.cpu,
        predictor.memory,
        loop,
        bool(found.fitted[0]),
        _round(found.cycles[0]),
        (low, high) if found.fitted[0] else None,
        found.bottlenecks()[0][0],
        bounds,
        _by_unit(names, units.sum(axis=0)),
        [Step(*facts, _by_unit(names, use)) for *facts, use in steps],  # type: ignore[call-arg,arg-type]
    )


def write_explanations(explanations: list[Explanation], path: Path) -> None:
    """Write explanations as one HTML page."""
    from llearn.core.report import write_page

    write_page(path, "llearn.blocks", "explanation.html", explanations=explanations)


def _with_each_slower(costed: Costed, predictor: Predictor) -> Array:
    """The chain's cycles if one instruction took a cycle more, for each in turn."""
    decoded, timings = costed.decoded, costed.timings
    ids = decoded.instructions["template"]
    count = len(ids)
    slower = timings.records[ids]
    slower["latency"] += 1
    blocks = np.tile(decoded.instructions, (count, 1))
    np.fill_diagonal(blocks["template"], len(decoded.templates) + np.arange(count))
    variants = replace(
        decoded,
        templates=np.concatenate(
            [decoded.templates, decoded.templates[ids]], dtype=decoded.templates.dtype
        ),
        instructions=blocks.ravel(),
        starts=np.arange(count + 1) * count,
    )
    more = Timings(slower, timings.usage[ids], timings.status[ids])
    return predictor.analyse(Costed(variants, timings + more))[0].bounds[:, Bound.DEPENDENCIES]


def _own_costs(costed: Costed, predictor: Predictor) -> tuple[Array, Array]:
    """What each instruction adds to the block before it, in issue slots and by port group."""
    instructions = costed.decoded.instructions
    lengths = np.arange(len(instructions) + 1)
    prefixes = np.concatenate(
        [instructions[:length] for length in lengths], dtype=instructions.dtype
    )
    decoded = replace(costed.decoded, instructions=prefixes, starts=np.cumsum([0, *lengths]))
    analysis = predictor.analyse(Costed(decoded, costed.timings))[0]
    usage = np.diff(analysis.group_loads, axis=0)
    # A branch that fuses takes away the micro-op of the instruction before it.
    taken_back = np.minimum(usage, 0)
    usage[:-1] += taken_back[1:]
    issued = costed.timings.records["issued"][instructions["template"]]
    return np.where(taken_back.any(axis=1), 0, issued), np.maximum(usage, 0)


def _spread(loads: Array, groups: Array, unit_count: int) -> Array:
    """Each group's shares of its units, moved round after round towards the less busy."""
    shares = (groups[:, None] >> np.arange(unit_count) & 1).astype(np.float64)
    for _ in range(_BALANCING_ROUNDS):
        shares /= shares.sum(axis=1, keepdims=True)
        shares /= loads @ shares + 1e-9
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _by_unit(names: list[str], cycles: Array) -> dict[str, float]:
    return {name: _round(c) for name, c in sorted(zip(names, cycles, strict=True)) if _round(c)}


def _round(value: float) -> float:
    return round(float(value), 2)
