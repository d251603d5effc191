"""Read `.eh_frame`: the extent of each function, and how to find its caller on x86-64.

The section is a series of entries, each a length and then an id. An id of 0 marks a CIE, which
holds what functions share. Any other marks an FDE, which covers one function, and is the distance
back to its CIE. Both end in instructions (DWARF 5, section 6.4) that say, address by address, how
to compute the CFA, which is the stack pointer before the call, and where registers are saved.
"""

import bisect
import contextlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

from llearn.core.llvm.elf import ElfFile

RBP, RSP, _RETURN_ADDRESS = 6, 7, 16
NO_REGISTER = -1

_POINTER_LAYOUTS = {2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10
# These are the DW_CFA_ instructions. The first three have an operand in their low six bits.
_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_ADVANCE_LAYOUTS = {0x02: "<B", 0x03: "<H", 0x04: "<I"}
_NOP, _OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE = 0x00, 0x05, 0x06, 0x07, 0x08
_REGISTER, _REMEMBER_STATE, _RESTORE_STATE = 0x09, 0x0A, 0x0B
_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION = 0x0C, 0x0D, 0x0E, 0x0F
_EXPRESSION, _OFFSET_EXTENDED_SF, _DEF_CFA_SF, _DEF_CFA_OFFSET_SF = 0x10, 0x11, 0x12, 0x13
_VAL_EXPRESSION, _GNU_ARGS_SIZE = 0x16, 0x2E
_DAMAGE = (struct.error, LookupError, ValueError)


class UnwindRule(NamedTuple):
    """How to find the caller's registers at one address."""

    cfa_register: int = NO_REGISTER
    cfa_offset: int = 0
    return_offset: int = 0
    """Where the return address is, from the CFA. It is 0 if it is not on the stack."""
    rbp_offset: int = 0
    """Where the caller's rbp is, from the CFA. It is 0 if it is not on the stack."""


NO_RULE = UnwindRule()
AT_ENTRY = UnwindRule(RSP, 8, -8)
WITH_FRAME_POINTER = UnwindRule(RBP, 16, -8, -16)


class _Cursor:
    """A position in the section, which advances as values are read."""

    def __init__(self, content: bytes, position: int) -> None:
        self.content, self.position = content, position

    def fixed(self, layout: str) -> int:
        value: int = struct.unpack_from(layout, self.content, self.position)[0]
        self.position += struct.calcsize(layout)
        return value

    def leb128(self, *, signed: bool = False) -> int:
        value, bits, byte = 0, 0, 0x80
        while byte & 0x80:
            byte = self.content[self.position]
            value |= (byte & 0x7F) << bits
            self.position, bits = self.position + 1, bits + 7
        return value - (1 << bits) if signed and byte & 0x40 else value

    def string(self) -> str:
        start, self.position = self.position, self.content.index(0, self.position) + 1
        return self.content[start : self.position - 1].decode()

    def skip_block(self) -> None:
        size = self.leb128()
        self.position += size


class _Cie(NamedTuple):
    code_factor: int
    data_factor: int
    pointer_encoding: int
    has_augmentation: bool
    instructions: range


class _Fde(NamedTuple):
    start: int
    end: int
    cie: _Cie
    rest: range
    """Where its augmentation and its instructions are in the section."""


class UnwindTable:
    """The unwind information of a linked file. What is damaged or unusual counts as missing."""

    def __init__(self, file: ElfFile) -> None:
        section = file.section_named(".eh_frame")
        self._content = b""
        self._address = section.address if section else 0
        self._layouts = _POINTER_LAYOUTS | {0: "<Q" if file.bits == 64 else "<I"}
        self._fdes: list[_Fde] = []
        # The index in `.eh_frame_hdr` is no help: it has no sizes, and static programs lack it.
        with contextlib.suppress(*_DAMAGE):
            self._content = file.contents(section) if section else b""
            self._fdes.extend(self._read_fdes())
        self._fdes.sort(key=lambda fde: fde.start)
        self._starts = [fde.start for fde in self._fdes]
        self._rules: dict[int, list[tuple[int, UnwindRule]]] = {}

    def extent_at(self, address: int) -> range:
        """The addresses of the function that has this address, or of the gap between two."""
        index = bisect.bisect_right(self._starts, address)
        if fde := self._fde_at(address):
            return range(fde.start, fde.end)
        end = self._starts[index] if index < len(self._starts) else 1 << 64
        return range(self._fdes[index - 1].end if index else 0, end)

    def rule_at(self, address: int) -> UnwindRule:
        """How to find the caller of the x86-64 instruction at an address."""
        if not (fde := self._fde_at(address)):
            return NO_RULE
        if fde.start not in self._rules:
            try:
                self._rules[fde.start] = _Interpreter(self._content, fde).rules()
            except _DAMAGE:
                self._rules[fde.start] = [(fde.start, NO_RULE)]
        rules = self._rules[fde.start]
        return rules[bisect.bisect_right(rules, address, key=lambda row: row[0]) - 1][1]

    def _fde_at(self, address: int) -> _Fde | None:
        index = bisect.bisect_right(self._starts, address) - 1
        return self._fdes[index] if index >= 0 and address < self._fdes[index].end else None

    def _read_fdes(self) -> Iterator[_Fde]:
        cies: dict[int, _Cie] = {}
        cursor = _Cursor(self._content, 0)
        while (entry := cursor.position) < len(self._content):
            if not (length := cursor.fixed("<I")):
                continue
            end = cursor.position + length
            if distance := cursor.fixed("<I"):
                cie = cies[entry + 4 - distance]
                layout = self._layouts[cie.pointer_encoding & 0xF]
                base = self._address + cursor.position if cie.pointer_encoding & _PC_RELATIVE else 0
                start, size = base + cursor.fixed(layout), cursor.fixed(layout)
                if size > 0:
                    yield _Fde(start, start + size, cie, range(cursor.position, end))
            else:
                cies[entry] = self._read_cie(cursor, end)
            cursor.position = end

    def _read_cie(self, cursor: _Cursor, end: int) -> _Cie:
        cursor.fixed("B")  # The version.
        augmentation = cursor.string()
        code_factor, data_factor = cursor.leb128(), cursor.leb128(signed=True)
        cursor.leb128()  # The number of the return address's register.
        encoding, has_augmentation = 0, augmentation.startswith("z")
        size = cursor.leb128() if has_augmentation else 0
        instructions = range(cursor.position + size, end)
        for letter in augmentation:
            if letter == "R":
                encoding = cursor.fixed("B")
            elif letter == "L":
                cursor.fixed("B")
            elif letter == "P":
                cursor.fixed(self._layouts[cursor.fixed("B") & 0xF])
        return _Cie(code_factor, data_factor, encoding, has_augmentation, instructions)


class _Interpreter:
    """Runs one function's instructions, and tracks the CFA, rbp and the return address."""

    def __init__(self, content: bytes, fde: _Fde) -> None:
        self._fde = fde
        self._cursor = _Cursor(content, fde.cie.instructions.start)
        self._rule = self._initial = NO_RULE
        self._remembered: list[UnwindRule] = []

    def rules(self) -> list[tuple[int, UnwindRule]]:
        """Each rule, with the address from which it holds."""
        cursor, fde = self._cursor, self._fde
        while cursor.position < fde.cie.instructions.stop:
            self._execute(cursor.fixed("B"))
        self._initial, cursor.position = self._rule, fde.rest.start
        if fde.cie.has_augmentation:
            cursor.skip_block()
        rules, address = [], fde.start
        while cursor.position < fde.rest.stop:
            code = cursor.fixed("B")
            if code & 0xC0 == _ADVANCE or code in _ADVANCE_LAYOUTS:
                rules.append((address, self._rule))
                steps = code & 0x3F if code & _ADVANCE else cursor.fixed(_ADVANCE_LAYOUTS[code])
                address += steps * fde.cie.code_factor
            else:
                self._execute(code)
        return [*rules, (address, self._rule)]

    def _execute(self, code: int) -> None:
        if code == _REMEMBER_STATE:
            self._remembered.append(self._rule)
        elif code == _RESTORE_STATE:
            self._rule = self._remembered.pop()
        elif code == _GNU_ARGS_SIZE:
            self._cursor.leb128()
        elif _DEF_CFA <= code <= _DEF_CFA_EXPRESSION or code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            self._define_cfa(code)
        elif code & 0xC0 == _OFFSET:
            self._place_register(_OFFSET_EXTENDED, code & 0x3F)
        elif code & 0xC0 == _RESTORE:
            self._place_register(_RESTORE_EXTENDED, code & 0x3F)
        elif code != _NOP:
            self._place_register(code, self._cursor.leb128())

    def _define_cfa(self, code: int) -> None:
        cursor, (register, offset, *saved) = self._cursor, self._rule
        if code in (_DEF_CFA, _DEF_CFA_SF, _DEF_CFA_REGISTER):
            register = cursor.leb128()
        if code in (_DEF_CFA, _DEF_CFA_OFFSET):
            offset = cursor.leb128()
        elif code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            offset = cursor.leb128(signed=True) * self._fde.cie.data_factor
        elif code == _DEF_CFA_EXPRESSION:
            cursor.skip_block()
            register = NO_REGISTER
        self._rule = UnwindRule(register, offset, *saved)

    def _place_register(self, code: int, register: int) -> None:
        cursor, offset = self._cursor, 0
        if code in (_OFFSET_EXTENDED, _OFFSET_EXTENDED_SF):
            offset = cursor.leb128(signed=code == _OFFSET_EXTENDED_SF) * self._fde.cie.data_factor
        elif code == _RESTORE_EXTENDED:
            offset = self._initial.rbp_offset if register == RBP else self._initial.return_offset
        elif code in (_EXPRESSION, _VAL_EXPRESSION):
            cursor.skip_block()
        elif code == _REGISTER:
            cursor.leb128()
        elif code not in (_UNDEFINED, _SAME_VALUE):
            raise ValueError(f"unknown call frame instruction {code:#x}")
        if register == RBP:
            self._rule = self._rule._replace(rbp_offset=offset)
        elif register == _RETURN_ADDRESS:
            self._rule = self._rule._replace(return_offset=offset)
