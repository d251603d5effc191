"""Explain one block's prediction: its bounds, its critical chain and its use of ports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from llearn.blocks.model.correction import MemoryAssumption
from llearn.blocks.model.file import MEMORY_ASSUMPTIONS, Model
from llearn.blocks.model.schedule import Source
from llearn.blocks.predict.bounds.analysis import Bound, Count
from llearn.blocks.predict.bounds.timing import Timings, forms_of
from llearn.blocks.predict.predictor import CostedBlocks, Predictions, Predictor
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.text import disassemble, mnemonic_of
from llearn.core import UserError
from llearn.core.kernel import Array

MAX_INSTRUCTIONS = 1000
_BALANCING_ROUNDS = 300


@dataclass(frozen=True)
class ExplainedInstruction:
    """What one instruction contributes to a block's cycles."""

    text: str
    micro_ops: int
    """The issue slots that it takes. A macro-fused branch takes none."""
    latency: int
    """The cycles from its operands to its result, without those of any load."""
    critical: bool
    """Whether it is on the longest chain from one iteration to the next."""
    ports: dict[str, float]
    """The cycles for which it holds each unit, when the work is spread as well as it can be."""


@dataclass(frozen=True)
class Explanation:
    """A prediction with its reasons. Cycles are for one iteration."""

    cpu: str
    memory: MemoryAssumption
    loop: bool
    fitted: bool
    cycles: float
    interval: tuple[float, float] | None
    """A range of the kind that held 90% of the measurements of unseen blocks on this CPU.

    It is None if there are no such measurements.
    """
    operand_range: tuple[float, float] | None
    """The cycles with the fastest and the slowest operands, if their values make a difference."""
    bottleneck: str
    bounds: dict[str, float]
    ports: dict[str, float]
    instructions: list[ExplainedInstruction]
    notes: list[str]
    """What else a reader needs to know about the figure."""

    @property
    def assumptions(self) -> str:
        way = "as a loop" if self.loop else "unrolled"
        return f"on {self.cpu}, {way}; {MEMORY_ASSUMPTIONS[self.memory]}"


def explain(
    block: bytes | str,
    predictor: Predictor,
    listing: str | None = None,
    line_offset: int | None = None,
) -> Explanation:
    """Explain a block, given as bytes or hex.

    `listing` is its text, if that names symbols, and `line_offset` its place in a cache line.
    """
    code = MachineCode.from_hex([block if isinstance(block, str) else block.hex()])
    costed = predictor.decode(
        code,
        {0: listing} if listing else None,
        None if line_offset is None else np.array([line_offset]),
    )
    predictions = predictor.predict(costed)
    texts = disassemble(next(iter(code)))
    if predictions.errors or len(texts) > MAX_INSTRUCTIONS:
        reason = predictions.errors.get(0, "it is too long")
        remedy = f"Give a valid block of at most {MAX_INSTRUCTIONS:,} instructions."
        raise UserError(f"The block cannot be explained: {reason}.", remedy)
    if listing and len(listing.splitlines()) == len(texts):
        texts = listing.splitlines()

    bounds = predictions.analysis.bounds[0]
    is_critical = _chain_with_each_slower(costed, predictor) > bounds[Bound.DEPENDENCIES]
    latencies = costed.timings.records["latency"][costed.decoded.instructions["template"]]
    micro_ops, group_cycles = _marginal_costs(costed, predictor)
    schedule = predictor.model.schedule
    names = [schedule.unit_name(unit) for unit in range(len(schedule.unit_names))]
    unit_cycles = group_cycles @ _balance(group_cycles.sum(axis=0), schedule.groups, len(names))
    instructions = [
        ExplainedInstruction(
            text=text,
            micro_ops=int(micro_ops[index]),
            latency=int(latencies[index]),
            critical=bool(is_critical[index]),
            ports=_by_unit(names, unit_cycles[index]),
        )
        for index, text in enumerate(texts)
    ]

    is_loop, is_fitted = bool(predictions.loop[0]), bool(predictions.fitted[0])
    (bottleneck,), _ = predictions.bottlenecks()
    return Explanation(
        cpu=predictor.model.cpu,
        memory=predictor.memory,
        loop=is_loop,
        fitted=is_fitted,
        cycles=_round(predictions.cycles[0]),
        interval=_ends(predictions.interval[0]),
        operand_range=_ends(predictions.operand_range[0]),
        bottleneck=bottleneck,
        bounds={bound.label(is_loop): _round(bounds[bound]) for bound in Bound},
        ports=_by_unit(names, unit_cycles.sum(axis=0)),
        instructions=instructions,
        notes=[*_alignment_notes(predictions), *_instruction_notes(costed, predictor.model)],
    )


def _alignment_notes(predictions: Predictions) -> Iterator[str]:
    counts = predictions.analysis.counts[0]
    if counts[Count.JCC_ERRATUM]:
        yield (
            "A jump crosses or ends at a 32-byte boundary, so Intel's fix for the JCC erratum "
            "keeps the loop out of the micro-op cache. Try -mbranches-within-32B-boundaries."
        )
    elif counts[Count.EXTRA_WINDOWS]:
        yield (
            "The loop crosses a 32-byte boundary, which costs the micro-op cache a cycle. Its "
            "jumps are clear of the boundary, and so of the JCC erratum. Aligning it avoids both."
        )


def _instruction_notes(costed: CostedBlocks, model: Model) -> list[str]:
    """Say, once for each mnemonic, where a cost is no more than an estimate."""
    templates = costed.decoded.templates[costed.decoded.instructions["template"]]
    notes = []
    for template, source in zip(templates, model.schedule.source[forms_of(templates)], strict=True):
        name = mnemonic_of(int(template["code"]))
        if template["is_repeated"]:
            rate = f"a cycle for each {model.pipeline.repeat_bytes} bytes at best"
            notes.append(
                f"`rep {name}` is costed at a count of 0, unless the block sets %rcx. "
                f"More take {rate if template['stores'] else 'two cycles each'}."
            )
        elif source == Source.BORROWED:
            notes.append(f"LLVM has no cost for `{name}` here, so it has that measured on Zen 3.")
        elif source == Source.PLACEHOLDER:
            notes.append(f"LLVM has no cost for `{name}` here. Its 100 cycles are a guess.")
    return list(dict.fromkeys(notes))


def _chain_with_each_slower(costed: CostedBlocks, predictor: Predictor) -> Array:
    """For each instruction, the dependency bound if that one took a cycle more.

    An instruction is critical if this raises the bound. The variants are analysed as one batch, in
    which variant `i` has a slower copy of the template of instruction `i`.
    """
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
    return predictor.analyse(CostedBlocks(variants, timings + more))[0].bounds[
        :, Bound.DEPENDENCIES
    ]


def _marginal_costs(costed: CostedBlocks, predictor: Predictor) -> tuple[Array, Array]:
    """Each instruction's issue slots, and its cycles on each group of units.

    The cycles are the differences between successive prefixes of the block, so they take
    macro-fusion into account.
    """
    instructions = costed.decoded.instructions
    lengths = np.arange(len(instructions) + 1)
    prefixes = np.concatenate(
        [instructions[:length] for length in lengths], dtype=instructions.dtype
    )
    decoded = replace(costed.decoded, instructions=prefixes, starts=np.cumsum([0, *lengths]))
    analysis = predictor.analyse(CostedBlocks(decoded, costed.timings))[0]
    usage = np.diff(analysis.group_loads, axis=0)
    # A macro-fused branch removes the micro-op of the instruction before it: a negative difference.
    usage[:-1] += np.minimum(usage, 0)[1:]
    issued = costed.timings.records["issued"][instructions["template"]]
    return np.where(analysis.counts[1:, Count.FUSED_BRANCHES], 0, issued), np.maximum(usage, 0)


def _balance(loads: Array, groups: Array, unit_count: int) -> Array:
    """For each group, the share of its load that goes to each unit, to even out the units.

    Each round moves the shares towards the units that are less busy.
    """
    shares = (groups[:, None] >> np.arange(unit_count) & 1).astype(np.float64)
    for _ in range(_BALANCING_ROUNDS):
        shares /= shares.sum(axis=1, keepdims=True)
        shares /= loads @ shares + 1e-9
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _by_unit(names: list[str], cycles: Array) -> dict[str, float]:
    """The cycles of the units that are used at all, in the order of their names."""
    rounded = sorted(zip(names, map(_round, cycles), strict=True))
    return {name: unit_cycles for name, unit_cycles in rounded if unit_cycles}


def _ends(ends: Array) -> tuple[float, float] | None:
    low, high = ends
    return None if np.isnan(low) else (_round(low), _round(high))


def _round(value: float) -> float:
    return round(float(value), 2)
