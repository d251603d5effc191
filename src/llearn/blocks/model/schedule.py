"""One CPU's cost tables: the micro-ops, latency and execution units of every instruction form."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

import iced_x86 as iced
import numpy as np

from llearn.blocks.x86.forms import form_of
from llearn.core.kernel import Array

UNKNOWN = -1
"""In place of a latency: LLVM does not model the form."""
LACKED = -2
"""In place of a latency: the CPU cannot run the form."""
LOAD_FORM = form_of(iced.Code.MOV_R64_RM64, memory=True)
STORE_FORM = form_of(iced.Code.MOV_RM64_R64, memory=True)
ADD_FORM = form_of(iced.Code.ADD_RM64_R64)
MICROCODE = "Microcode"
"""The unit that stands for whatever keeps a slow instruction from starting again."""


class Source(IntEnum):
    """Where a form's figures come from. Models store these numbers."""

    LLVM = 0
    PUBLISHED = 1
    MEASURED = 2
    RELATIVE = 3
    """Measured on another core of the same family."""
    BORROWED = 4
    """LLVM has only a placeholder, so the figures are those measured on another CPU."""
    PLACEHOLDER = 5
    """LLVM has only a placeholder, and nothing better is known."""


@dataclass(frozen=True)
class Schedule:
    """The tables. All arrays but `groups` are indexed by form."""

    unit_names: list[str]
    groups: Array
    """Sets of execution units, as bit masks. A micro-op goes to any one unit of its group."""
    latency: Array
    """The cycles from register operands or loaded data to the result, or UNKNOWN or LACKED."""
    target_slack: Array
    """How many cycles later than its other operands a form needs its destination's old value."""
    waits_for_target: Array
    """Whether a form was found to wait for a destination register that it only overwrites."""
    micro_ops: Array
    """Fused micro-ops out of the decoders."""
    usage: Array
    """The cycles for which a form holds each group."""
    moving_cycles: Array
    """The cycles of a form that is only slow when its address differs from the last such one's."""
    source: Array
    varies: Array
    """Whether a form's cost depends on its operands' values, so that costs.txt has a range."""

    @property
    def microcode_group(self) -> int:
        return int(self.groups.tolist().index(1 << self.unit_names.index(MICROCODE)))

    def copy(self) -> Schedule:
        """A schedule whose arrays can be changed without changing these."""
        return replace(self, **{name: value.copy() for name, value in vars(self).items()})

    def with_units(self, name: str, count: int = 1) -> Schedule:
        """This schedule with one more group, which is last, of new units that no form uses yet."""
        names = [name] if count == 1 else [f"{name}.{number}" for number in range(count)]
        return replace(
            self,
            unit_names=self.unit_names + names,
            groups=np.append(self.groups, ((1 << count) - 1) << len(self.unit_names)),
            usage=np.pad(self.usage, ((0, 0), (0, 1))),
        )

    def pressure(self, usage: Array) -> Array:
        """The cycles for which some usage holds each unit of each group, with its subgroups'."""
        inside = self.groups[:, None] & self.groups == self.groups[:, None]
        return np.asarray(usage @ inside / np.bitwise_count(self.groups))

    def cycles(self) -> Array:
        """Each form's reciprocal throughput, as far as the execution units limit it."""
        return np.asarray(self.pressure(self.usage).max(axis=1))

    def memory_groups(self) -> Array:
        """A mask of the groups that load or store: those that a plain move uses, and no add."""
        add_units = np.bitwise_or.reduce(self.groups[self.usage[ADD_FORM] > 0])
        moves = (self.usage[LOAD_FORM] + self.usage[STORE_FORM] > 0) & (
            self.groups & add_units == 0
        )
        return np.asarray(self.groups & np.bitwise_or.reduce(self.groups[moves]) != 0)

    def describe(self, mask: int) -> str:
        """Name a set of units, as in `ports 0,1`, `port 4 (stores)` or `FPDivider`."""
        names = [self.unit_name(unit) for unit in range(len(self.unit_names)) if mask >> unit & 1]
        text = ",".join(sorted(names, key=lambda name: (len(name), name)))
        if re.fullmatch(r"(p\d+,?)+", text):
            noun = "ports" if len(names) > 1 else "port"
            text = f"{noun} {text.replace('p', '')}"
        for role, form in (("loads", LOAD_FORM), ("stores", STORE_FORM)):
            if mask in self.groups[(self.usage[form] > 0) & self.memory_groups()]:
                return f"{text} ({role})"
        return text

    def unit_name(self, unit: int) -> str:
        """A unit's short name, such as `p5` or `FPDivider`."""
        name = self.unit_names[unit]
        # Sandy Bridge's two load ports are one resource with two units, SBPort23.
        if port := re.fullmatch(r".*?(V?)Port(\d+)(?:\.(\d))?", name):
            is_vector, digits, unit_in_resource = port.groups()
            number = digits[int(unit_in_resource)] if unit_in_resource else digits
            return f"{'v' if is_vector else 'p'}{int(number)}"
        return re.sub(r"^(Zn\d?|SK[LX]|[HB]W|SB|ICX|Pd|J)", "", name)
