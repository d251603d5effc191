"""Split many blocks into instructions, by walking a trie of the templates seen so far."""

from dataclasses import dataclass

import iced_x86 as iced
import numpy as np

from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.common import Templates, load_common
from llearn.blocks.x86.describe import describe
from llearn.blocks.x86.template import TEMPLATE
from llearn.core.kernel import Array, kernel, step

INSTRUCTION = np.dtype([("template", "i4"), ("displacement", "i4"), ("immediate", "i8")])
_MAX_LENGTH = 15
_INITIAL_CAPACITY = 256
# For fewer blocks than this, decoding their templates is quicker than loading the common ones.
_WORTH_LOADING_COMMON = 3000
# A template is decoded with this in each byte of its constants, so that it does not depend on which
# instruction showed it first. For example, a shift by 0 would leave the flags alone.
_TYPICAL_CONSTANT = b"\x02"


@dataclass(frozen=True)
class Decoded:
    """Blocks split into instructions, each a template's index with its own constants."""

    templates: Array
    instructions: Array
    starts: Array
    """Block `i` is `instructions[starts[i] : starts[i + 1]]`."""
    errors: dict[int, str]
    """For each block that did not decode, the reason. Such a block has no instructions."""

    def block(self, index: int) -> Array:
        """One block's instructions."""
        return self.instructions[self.starts[index] : self.starts[index + 1]]

    def owners(self, has_property: Array) -> tuple[Array, Array]:
        """The blocks that have a template of some kind, and the first such template in each."""
        ids = self.instructions["template"]
        positions = np.flatnonzero(has_property[ids])
        blocks = np.searchsorted(self.starts, positions, side="right") - 1
        blocks, firsts = np.unique(blocks, return_index=True)
        return blocks, ids[positions[firsts]]

    def only(self, blocks: Array) -> Decoded:
        """Some of the blocks."""
        parts = [self.block(index) for index in blocks]
        instructions = np.concatenate(parts, dtype=INSTRUCTION)
        return Decoded(self.templates, instructions, np.cumsum([0, *map(len, parts)]), {})

    def compacted(self) -> Decoded:
        """The same blocks with only the templates that they use, which is quicker to analyse."""
        instructions, is_used = self.instructions.copy(), np.zeros(len(self.templates), np.bool_)
        is_used[instructions["template"]] = True
        instructions["template"] = (is_used.cumsum() - 1)[instructions["template"]]
        return Decoded(self.templates[is_used], instructions, self.starts, self.errors)


class Decoder:
    """Splits blocks into instructions. It remembers templates, so it gets faster with use.

    In the trie, `nodes[node, byte]` is 0 for a byte not seen yet, the next node if it is positive,
    and otherwise the bitwise complement of a template's index.
    """

    def __init__(self, *, use_common: bool = True) -> None:
        self._nodes = np.zeros((_INITIAL_CAPACITY, 256), np.int32)
        self._node_count = 1
        self._templates = np.zeros(_INITIAL_CAPACITY, TEMPLATE)
        self._keys = np.zeros((_INITIAL_CAPACITY, 1 + _MAX_LENGTH), np.uint8)
        self._template_count = 0
        self._lacks_common = use_common

    def known(self) -> Templates:
        """The templates met so far. A template's index never changes."""
        return Templates(
            self._templates[: self._template_count], self._keys[: self._template_count]
        )

    def decode(self, code: MachineCode) -> Decoded:
        """Split every block. The kernel stops at each new template, for Python to decode it."""
        if self._lacks_common and self._template_count + len(code) > _WORTH_LOADING_COMMON:
            self._lacks_common = False
            self._add(*load_common())
        instructions = np.empty(len(code.data), INSTRUCTION)
        starts = np.zeros(len(code) + 1, np.int64)
        errors = dict(code.errors)
        block = position = count = 0
        while True:
            block, position, count = _split(
                code.data,
                code.starts,
                self._nodes,
                self._templates,
                instructions,
                starts,
                (block, position, count),
            )
            if block == len(code):
                return Decoded(self.known().records, instructions[:count], starts, errors)
            end = int(code.starts[block + 1])
            unmatched = code.data[position : min(end, position + _MAX_LENGTH)].tobytes()
            if problem := self._learn(unmatched):
                errors[block] = f"{problem} at byte {position - code.starts[block]}"
                position, count = end, int(starts[block])

    def _learn(self, code: bytes) -> str | None:
        """Add the template with which `code` starts, or say why there is none."""
        decoder = iced.Decoder(64, code + bytes(_MAX_LENGTH))
        instruction = decoder.decode()
        if instruction.is_invalid:
            return "no x86-64 instruction"
        if len(instruction) > len(code):
            return "the block ends inside an instruction"
        code = code[: len(instruction)]
        offsets = decoder.get_constant_offsets(instruction)
        constants = offsets.displacement_size + offsets.immediate_size + offsets.immediate_size2
        key = code[: len(code) - constants]
        if len(key) not in (offsets.displacement_offset, offsets.immediate_offset):
            key = code  # The last byte is no constant, but a register or an opcode.
        elif constants:
            code = key + _TYPICAL_CONSTANT * constants
            instruction = iced.Decoder(64, code).decode()
        padded = bytes([len(key)]) + key.ljust(_MAX_LENGTH, b"\0")
        self._add([describe(instruction, code, offsets)], np.frombuffer(padded, np.uint8)[None])
        return None

    def _add(self, records: Array | list[tuple[object, ...]], keys: Array) -> None:
        first, end = self._template_count, self._template_count + len(keys)
        self._templates = _with_capacity(self._templates, end)
        self._keys = _with_capacity(self._keys, end)
        self._templates[first:end], self._keys[first:end] = records, keys
        while first < end:
            expected_nodes = self._node_count + _MAX_LENGTH + len(keys) // 4
            self._nodes = _with_capacity(self._nodes, expected_nodes)
            first, self._node_count = _insert(self._nodes, self._node_count, self._keys, first, end)
        self._template_count = end


def _with_capacity(array: Array, rows: int) -> Array:
    """The array itself if it has so many rows, and otherwise a larger copy."""
    if rows <= len(array):
        return array
    larger = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def _insert(nodes: Array, node_count: int, keys: Array, first: int, end: int) -> tuple[int, int]:
    """Add keys to the trie while it has room. Give the next key and the number of nodes."""
    while first < end and node_count + _MAX_LENGTH <= len(nodes):
        key, node = keys[first], 0
        for position in range(1, key[0]):
            if not nodes[node, key[position]]:
                nodes[node, key[position]] = node_count
                node_count += 1
            node = nodes[node, key[position]]
        nodes[node, key[key[0]]] = ~first
        first += 1
    return first, node_count


@kernel
def _split(
    data: Array,
    byte_starts: Array,
    nodes: Array,
    templates: Array,
    instructions: Array,
    starts: Array,
    resume_at: tuple[int, int, int],
) -> tuple[int, int, int]:
    """Split blocks up to the first bytes that match no template, and say where those are."""
    block, position, count = resume_at
    while block < len(byte_starts) - 1:
        end = byte_starts[block + 1]
        while position < end:
            index = _look_up(nodes, data, position, end)
            if index < 0 or position + templates[index].length > end:
                return block, position, count
            template, instruction = templates[index], instructions[count]
            instruction.template = index
            instruction.displacement = _signed(
                data, position + template.displacement_offset, template.displacement_size
            )
            instruction.immediate = _signed(
                data, position + template.immediate_offset, template.immediate_size
            )
            position += template.length
            count += 1
        block += 1
        starts[block] = count
    return block, position, count


@step
def _look_up(nodes: Array, data: Array, position: int, end: int) -> int:
    """The index of the template that the bytes at `position` match, or -1."""
    node = 0
    for offset in range(position, end):
        node = nodes[node, data[offset]]
        if node <= 0:
            return int(~node)
    return -1


@step
def _signed(data: Array, position: int, size: int) -> int:
    """Read a little-endian signed integer of `size` bytes."""
    value = 0
    for offset in range(size):
        value |= int(np.int64(data[position + offset])) << (8 * offset)
    spare = 64 - 8 * size
    return (value << spare) >> spare if size else 0
