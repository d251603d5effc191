"""Predict the cycles of blocks of machine code."""

import functools
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from iced_x86 import Code

from llearn.blocks.model.catalog import find_model
from llearn.blocks.model.correction import MemoryAssumption, Setting, interval_classes
from llearn.blocks.model.costs import with_operands
from llearn.blocks.model.file import Model
from llearn.blocks.model.schedule import LACKED, Schedule
from llearn.blocks.predict.bounds.analysis import Analysis, Bound, Count, analyse
from llearn.blocks.predict.bounds.ports import port_sets
from llearn.blocks.predict.bounds.timing import Timings, time_templates
from llearn.blocks.x86 import template as t
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.decoder import Decoded, Decoder
from llearn.blocks.x86.forms import FEATURE_NAMES, features_of_code
from llearn.blocks.x86.template import TEMPLATE, Op
from llearn.blocks.x86.text import mnemonic_of
from llearn.core.kernel import Array

# A symbol as a memory operand, as in `counter+4(%rip)` or `%fs:errno@TPOFF`.
_SYMBOL = re.compile(r'[\s:*]("[^"]+"|[A-Za-z_.][\w.$]*)(@\w+)?([+-]\d+)?(?=[(,]|$)')
_SLOW_CYCLES = 4
_ADC_AS_ADD = {Code.ADC_RM32_IMM8: Code.ADD_RM32_IMM8, Code.ADC_RM64_IMM8: Code.ADD_RM64_IMM8}


@dataclass(frozen=True)
class Predictions:
    """The predictions for a batch: arrays with one row for each block, in cycles per iteration."""

    cycles: Array
    """NaN where there is an error."""
    interval: Array
    """The low and high end of a range that held 90% of unseen labels. NaN where there are no labels
    of such blocks on this CPU."""
    operand_range: Array
    """The cycles with the fastest and the slowest operands. NaN if those are the same."""
    loop: Array
    fitted: Array
    """False where the model has no labels of its own for these assumptions."""
    analysis: Analysis
    errors: dict[int, str]
    """For each block without a prediction, by its index, the reason."""
    model: Model
    memory: MemoryAssumption

    def __len__(self) -> int:
        return len(self.cycles)

    @property
    def lengths(self) -> Array:
        """How many instructions each block has."""
        return self.analysis.counts[:, Count.INSTRUCTIONS].astype(np.int64)

    def bottlenecks(self) -> tuple[list[str], Array]:
        """Names such as `dependencies` or `ports 0,1`, and each block's index into them."""
        # A block's key is an index into `labels` or, for ports, minus the mask of its units.
        labels = [
            *(bound.label(is_loop=False) for bound in Bound),
            Bound.DECODE.label(is_loop=True),
            "JCC erratum",
        ]
        largest = self.analysis.bounds.argmax(axis=1)
        keys = np.where(largest == Bound.PORTS, -self.analysis.busiest_units, largest)
        keys = np.where((largest == Bound.DECODE) & self.loop, len(Bound), keys)
        in_front_end = (largest == Bound.DECODE) | (largest == Bound.PREDECODE)
        keys[in_front_end & (self.analysis.counts[:, Count.JCC_ERRATUM] > 0)] = len(Bound) + 1
        distinct, indices = np.unique(keys, return_inverse=True)
        describe = self.model.schedule.describe
        return [labels[key] if key >= 0 else describe(-key) for key in distinct.tolist()], indices


class Predictor:
    """Predicts batches of blocks for one model. It remembers the instructions it has decoded."""

    def __init__(
        self, model: Model, *, memory: MemoryAssumption = "distinct", loop: bool = False
    ) -> None:
        """With `loop`, every block is a loop. Otherwise only one that ends in a backward branch."""
        self.model = model
        self.memory = memory
        self._all_loops = loop
        self._decoder = Decoder()
        self._port_sets = port_sets(model.schedule)
        self._corrections = model.corrections()

    def decode(
        self,
        code: MachineCode,
        listings: Mapping[int, str] | None = None,
        line_offsets: Array | None = None,
    ) -> CostedBlocks:
        """Decode blocks and look up their costs. Unlike `predict`, this is not thread-safe.

        `listings` has the text of blocks, by index. It says which symbols their unlinked addresses
        stand for. `line_offsets` says where each block starts in its cache line, or is -1.
        """
        decoded = self._decoder.decode(code)
        for block, listing in (listings or {}).items():
            _assign_symbol_addresses(decoded.block(block), decoded.templates, listing)
        return replace(self.cost(decoded), line_offsets=line_offsets)

    def cost(self, decoded: Decoded) -> CostedBlocks:
        """Look up the costs of decoded blocks."""
        decoded, model = decoded.compacted(), self.model
        if model.pipeline.has_quick_adc_zero:
            decoded = _with_quick_carries(decoded)
        return CostedBlocks(
            decoded, time_templates(decoded.templates, model.schedule, model.pipeline)
        )

    def analyse(self, costed: CostedBlocks) -> tuple[Analysis, Array]:
        """Compute the blocks' bounds, and say which of the blocks are loops."""
        loops = _ends_in_backward_branch(costed.decoded) | self._all_loops
        analysis = analyse(
            costed.decoded,
            costed.timings,
            self._port_sets,
            self.model.pipeline,
            bhive=self.memory == "bhive",
            loops=loops,
            line_offsets=np.full(len(loops), -1)
            if costed.line_offsets is None
            else costed.line_offsets,
        )
        return analysis, loops

    def predict(self, costed: CostedBlocks) -> Predictions:
        """Predict a batch that `decode` gave."""
        analysis, loops = self.analyse(costed)
        cycles = analysis.bounds.max(axis=1, initial=0)
        interval = np.full((len(cycles), 2), np.nan, np.float32)
        is_fitted = np.zeros(len(cycles), np.bool_)
        for loop in (False, True):
            correction = self._corrections.get(Setting(self.memory, loop))
            rows = loops == loop
            if correction and rows.any():
                part = analysis if rows.all() else analysis[rows]
                cycles[rows] = correction.cycles(part)
                if correction.interval is not None:
                    factors = correction.interval[interval_classes(part)]
                    interval[rows] = cycles[rows, None] * factors
                    is_fitted |= rows
        if self.memory == "distinct":
            # The tables say what a slow instruction costs, and labelled blocks seldom have one.
            held = analysis.group_loads[:, self._port_sets.microcode_group]
            is_held = (held >= _SLOW_CYCLES) & (held == analysis.bounds.max(axis=1, initial=0))
            interval[is_held] *= (held / np.maximum(cycles, 1))[is_held, None]
            cycles[is_held] = held[is_held]
        operand_range = self._operand_range(costed, cycles)
        interval[costed.decoded.owners(costed.timings.records["is_unsure"])[0]] = np.nan
        interval[~np.isnan(operand_range)] = np.nan
        errors = costed.errors(self.model.cpu)
        cycles[list(errors)] = interval[list(errors)] = operand_range[list(errors)] = np.nan
        return Predictions(
            cycles,
            interval,
            operand_range,
            loops,
            is_fitted,
            analysis,
            errors,
            self.model,
            self.memory,
        )

    def _operand_range(self, costed: CostedBlocks, cycles: Array) -> Array:
        """Bound again, at both extremes, the blocks that have an instruction whose cost varies."""
        ranges = np.full((len(cycles), 2), np.nan, np.float32)
        blocks, _ = costed.decoded.owners(costed.timings.records["varies"])
        if not len(blocks):
            return ranges
        part = costed.decoded.only(blocks).compacted()
        timings = (time_templates(part.templates, s, self.model.pipeline) for s in self._extremes)
        low, high = (self.analyse(CostedBlocks(part, t))[0].bounds.max(axis=1) for t in timings)
        ends = np.stack([np.minimum(low, cycles[blocks]), np.maximum(high, cycles[blocks])], axis=1)
        ranges[blocks[low < high]] = ends[low < high]
        return ranges

    @functools.cached_property
    def _extremes(self) -> list[Schedule]:
        model = self.model
        return [with_operands(model.schedule, model.core.name, o) for o in ("fastest", "slowest")]


@dataclass(frozen=True)
class CostedBlocks:
    """A batch of decoded blocks, with the costs of their templates."""

    decoded: Decoded
    timings: Timings
    line_offsets: Array | None = None

    def errors(self, cpu: str) -> dict[int, str]:
        """For each block that cannot be predicted, by its index, the reason."""
        decoded = self.decoded
        empty_blocks = np.flatnonzero(np.diff(decoded.starts) == 0)
        errors = dict.fromkeys(empty_blocks.tolist(), "no code")
        blocks, templates = decoded.owners(self.timings.status < 0)
        for block, index in zip(blocks.tolist(), templates.tolist(), strict=True):
            code = int(decoded.templates[index]["code"])
            if self.timings.status[index] == LACKED:
                needs = " and ".join(FEATURE_NAMES[feature] for feature in features_of_code(code))
                errors[block] = f"{cpu} lacks {mnemonic_of(code)}, which needs {needs}"
            else:
                errors[block] = f"LLVM has no timing for {mnemonic_of(code)} on {cpu}"
        return errors | decoded.errors


def predict_blocks(
    blocks: Iterable[bytes | str],
    model: Model | str | None = None,
    *,
    memory: MemoryAssumption = "distinct",
    loop: bool = False,
) -> Predictions:
    """Predict blocks given as bytes or as hex, for a model or for a CPU's name."""
    chosen = model if isinstance(model, Model) else find_model(model)
    predictor = Predictor(chosen, memory=memory, loop=loop)
    texts = [block if isinstance(block, str) else block.hex() for block in blocks]
    return predictor.predict(predictor.decode(MachineCode.from_hex(texts)))


def _with_quick_carries(decoded: Decoded) -> Decoded:
    """Give each `adc $0` a template of its own, which reads the carry and costs what `add` does."""
    ids, instructions = decoded.instructions["template"], decoded.instructions.copy()
    is_adc = np.isin(decoded.templates["code"], list(_ADC_AS_ADD))
    positions = np.flatnonzero(is_adc[ids] & (instructions["immediate"] == 0))
    added = decoded.templates[ids[positions]]
    added["code"] = [_ADC_AS_ADD[code] for code in added["code"].tolist()]
    instructions["template"][positions] = len(decoded.templates) + np.arange(len(positions))
    templates = np.concatenate([decoded.templates, added], dtype=TEMPLATE)
    return replace(decoded, templates=templates, instructions=instructions)


def _ends_in_backward_branch(decoded: Decoded) -> Array:
    has_code = np.diff(decoded.starts) > 0
    last = decoded.instructions[decoded.starts[1:][has_code] - 1]
    is_jump = np.isin(decoded.templates["op"][last["template"]], (Op.JUMP, Op.BRANCH))
    goes_back = np.zeros_like(has_code)
    goes_back[has_code] = is_jump & (last["immediate"] < 0)
    return goes_back


def _assign_symbol_addresses(block: Array, templates: Array, listing: str) -> None:
    """Give each unlinked symbol a made-up address, so that a load from it sees a store to it."""
    lines = listing.splitlines()
    if len(lines) != len(block):
        return
    next_byte = 0
    for instruction, line in zip(block, lines, strict=True):
        template = templates[instruction["template"]]
        next_byte += int(template["length"])
        unlinked = template["displacement_size"] >= 4 and not instruction["displacement"]
        if unlinked and (symbol := _SYMBOL.search(line)):
            # The hash is masked to the start of a cache line, and kept clear of address 0.
            address = zlib.crc32(f"{symbol[1]}{symbol[2]}".encode()) & 0x3FFFFFC0 | 0x1000
            address += int(symbol[3] or 0) % (1 << 20)
            if template["base"] == t.RIP:
                address -= next_byte
            instruction["displacement"] = address
