"""Turn a recording's samples into the heat of functions."""

import functools
import re
from collections import defaultdict

import iced_x86 as iced

from llearn.blocks.extract.functions import LINE_BYTES, Binary
from llearn.blocks.extract.linking import imported_names
from llearn.blocks.extract.routine import Routine
from llearn.blocks.loops.graph import CALLS
from llearn.core import Toolchain, UserError
from llearn.core.sampling.images import Image, ImageFunction
from llearn.core.sampling.recording import KERNEL, Frame, Recording
from llearn.workflows.studies.heat.functions import (
    Heat,
    HotFunction,
    Site,
    first_own,
    look_up_places,
)
from llearn.workflows.studies.heat.stitching import stitched

_SYSTEM_LIBRARY = re.compile(
    r"(/usr)?/lib(32|64)?/.*\.so[.\d]*|.*/lib(c|m|stdc\+\+|gcc_s)\.so[.\d]*"
)
_RESERVED_NAME = re.compile(r"_[_a-z]|_IO_|(m|c|re)alloc$|c?free$")
_LARGEST_FUNCTION_BYTES = 1 << 20


def measured_heat(recording: Recording, toolchain: Toolchain) -> Heat:
    """Group samples by function. Raise `UserError` if most are in code that has no symbols."""
    programs = {path: _Program(path, image) for path, image in recording.images.items()}
    unreadable: dict[str, HotFunction] = {}

    @functools.cache
    def site(frame: Frame, is_caller: bool) -> Site:
        if frame.image not in programs:
            name = frame.image.rpartition("/")[2]
            function = HotFunction(name, name, 0, 0, is_library=True)
            return Site(unreadable.setdefault(frame.image, function), 0)
        address = frame.address - 1 if is_caller else frame.address
        return Site(programs[frame.image].function_at(address), address)

    stacks: dict[tuple[Site, ...], float] = {}
    for frames, share in recording.stacks.items():
        # Below the kernel is the instruction that was interrupted, and no return address.
        first_caller = 2 if frames[0].image == KERNEL else 1
        stack = tuple(site(frame, depth >= first_caller) for depth, frame in enumerate(frames))
        stacks[stack] = stacks.get(stack, 0) + share
    for program in programs.values():
        program.mark_linked_libraries(toolchain)
    stacks = stitched(stacks)
    for stack, share in stacks.items():
        leaf = stack[0].function
        leaf.heat[stack[0].address] += share
        if leaf.is_library and (own := first_own(stack)):
            leaf.callers[own] += share
    for frame, rows in recording.registers.items():
        function, address = site(frame, False)
        function.registers[address] = rows
    _check_symbols(stacks)
    functions = dict.fromkeys(site.function for stack in stacks for site in stack)
    return Heat(sorted(functions, key=lambda f: (-f.share, f.symbol)), stacks, recording.samples)


def _check_symbols(stacks: dict[tuple[Site, ...], float]) -> None:
    unnamed: dict[str, float] = defaultdict(float)
    for stack, share in stacks.items():
        if (site := first_own(stack)) and not site.function.is_named:
            unnamed[site.function.program] += share
    if (total := sum(unnamed.values())) > 0.5:
        program = max(unnamed, key=unnamed.__getitem__)
        raise UserError(
            f"{program} has no symbols for the code that takes {total:.0%} of the time.",
            "Build it with -g, and neither link it with -s nor strip it.",
        )


class _Program:
    """One file that ran, with those of its functions that the samples show."""

    def __init__(self, path: str, image: Image) -> None:
        self._image = image
        self._is_library = bool(_SYSTEM_LIBRARY.fullmatch(path))
        self._functions: dict[int, HotFunction] = {}

    def function_at(self, address: int) -> HotFunction:
        image, found = self._image, self._image.function_at(address)
        if found.start not in self._functions:
            can_decode = image.is_x86_64 and 0 < found.size <= _LARGEST_FUNCTION_BYTES
            function = self._functions[found.start] = HotFunction(
                found.symbol,
                image.name,
                found.start,
                found.size,
                self._is_library or self._is_opaque(found),
                found.source,
                functools.partial(self._routine_of, found) if can_decode else None,
                image.debug_path if image.has_lines and not self._is_library else None,
                self._gcc_version,
            )
            function.is_named = found.is_named
        return self._functions[found.start]

    def mark_linked_libraries(self, toolchain: Toolchain) -> None:
        """In a static program, the C library has reserved names, or lacks the others' lines."""
        if (
            self._is_library
            or self._image.file.section_named(".interp")
            or ".so" in self._image.name
        ):
            return
        functions = [function for function in self._functions.values() if function.is_named]
        look_up_places((Site(function, function.start) for function in functions), toolchain)
        has_lines = any(function.places.get(function.start) for function in functions)
        for function in functions:
            if has_lines:
                function.is_library = not function.places[function.start]
            elif _RESERVED_NAME.match(function.symbol):
                function.is_library = True

    def _is_opaque(self, function: ImageFunction) -> bool:
        """Whether a function is better known by its callers: a stub, or stripped library code."""
        return function.symbol.endswith("@plt") or (
            ".so" in self._image.name and not function.is_named
        )

    def _routine_of(self, function: ImageFunction) -> Routine:
        code = self._image.code(function.start, function.size)
        names = {function.start: function.symbol}
        for instruction in iced.Decoder(64, code, ip=function.start):
            if instruction.flow_control in CALLS:
                is_indirect = instruction.is_ip_rel_memory_operand
                target = (
                    instruction.ip_rel_memory_address
                    if is_indirect
                    else instruction.near_branch_target
                )
                if name := self._name_at(target):
                    names[target] = name
        return Routine(
            function.start,
            code,
            Binary(names=names),
            self._image.name,
            functions={function.start: function.symbol},
            line_offsets={function.start: function.start % LINE_BYTES},
        )

    def _name_at(self, address: int) -> str | None:
        if address in self._imports or not address:
            return self._imports.get(address)
        function = self._image.function_at(address)
        return function.symbol if function.is_named and function.start == address else None

    @functools.cached_property
    def _imports(self) -> dict[int, str]:
        return imported_names(self._image.file)

    @functools.cached_property
    def _gcc_version(self) -> str | None:
        """Start files leave GCC's name in every program, so it counts only if it is alone."""
        section = self._image.file.section_named(".comment")
        comments = self._image.file.contents(section) if section else b""
        versions = re.findall(rb"GCC: \(.*?\) ([\d.]+)", comments)
        if not versions or re.search(rb"clang|rustc|flang|ldc", comments):
            return None
        return str(versions[-1].decode())
