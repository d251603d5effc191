"""Number the frames of a recording, so that stacks can be unwound and counted as arrays."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from llearn.core.sampling.address_spaces import AddressSpaces, MappedFile
from llearn.core.sampling.eh_frame import NO_RULE, WITH_FRAME_POINTER, UnwindRule
from llearn.core.sampling.images import Image
from llearn.core.sampling.perf_file import Integers
from llearn.core.sampling.recording import KERNEL, UNKNOWN, VDSO, Frame

NO_FRAME, KERNEL_FRAME, UNKNOWN_FRAME = 0, 1, 2
_OFFSET_BITS = 40
_OFFSET_MASK = (1 << _OFFSET_BITS) - 1


class FrameTable:
    """The frames met so far. A file is opened only once a frame is found to be in it."""

    def __init__(self, spaces: AddressSpaces, find: Callable[[MappedFile], Image | None]) -> None:
        self.frames = [Frame("", 0), Frame(KERNEL, 0), Frame(UNKNOWN, 0)]
        self.images: dict[str, Image] = {}
        self.missing: dict[str, MappedFile] = {}
        """The files that were not found, by the name that their frames have."""
        self._spaces, self._find = spaces, find
        self._rules = np.array([NO_RULE] * len(self.frames), np.int64)
        # Reading an image's rules is slow, and samples without stacks never ask for them.
        self._new_rules: list[Callable[[], UnwindRule]] = []
        self._names: dict[int, str] = {}
        self._numbers: dict[tuple[int, bool], int] = {}
        self._numbers_by_name = {UNKNOWN: UNKNOWN_FRAME}

    def number(self, spaces: Integers, addresses: Integers, *, are_callers: bool) -> Integers:
        """The number of the frame at each address of an address space."""
        # A call can be the last instruction of its function, so look before a return address.
        files, offsets = self._spaces.locate(spaces, addresses - 1 if are_callers else addresses)
        places = files << _OFFSET_BITS | offsets & _OFFSET_MASK
        distinct = np.unique(places)
        for place in distinct.tolist():
            if (place, are_callers) not in self._numbers:
                self._numbers[place, are_callers] = self._add(place, are_callers)
        numbers = np.array([self._numbers[p, are_callers] for p in distinct.tolist()], np.int64)
        return numbers[np.searchsorted(distinct, places)]

    def rules(self, numbers: Integers) -> Integers:
        """The unwind rules of frames, with a row for each field of `UnwindRule`."""
        if self._new_rules:
            found = np.array([find() for find in self._new_rules], np.int64)
            self._rules = np.concatenate([self._rules, found])
            self._new_rules.clear()
        return self._rules.T.take(numbers, axis=1)

    def _add(self, place: int, is_caller: bool) -> int:
        file = place >> _OFFSET_BITS
        if file not in self._names:
            self._names[file] = self._open(self._spaces.files[file])
        name = self._names[file]
        if image := self.images.get(name):
            if (address := image.address_of(place & _OFFSET_MASK)) is None:
                return UNKNOWN_FRAME
            frame = Frame(name, address + 1 if is_caller else address)
            return self._append(frame, lambda: image.unwind_rule(address))
        if name not in self._numbers_by_name:
            # Linux builds its vDSO with frame pointers.
            rule = WITH_FRAME_POINTER if name == VDSO else NO_RULE
            self._numbers_by_name[name] = self._append(Frame(name, 0), lambda: rule)
        return self._numbers_by_name[name]

    def _append(self, frame: Frame, find_rule: Callable[[], UnwindRule]) -> int:
        self.frames.append(frame)
        self._new_rules.append(find_rule)
        return len(self.frames) - 1

    def _open(self, mapped: MappedFile) -> str:
        """Find a file, and give the name that its frames are to have."""
        if mapped.path.startswith("["):
            return mapped.path
        if not (image := self._find(mapped)):
            name = f"[{Path(mapped.path).name}]"
            self.missing.setdefault(name, mapped)
            return name
        # Two builds may have run from one path, and perf may have a copy of the older.
        is_taken = self.images.get(mapped.path, image).path != image.path
        name = str(image.path) if is_taken else mapped.path
        self.images.setdefault(name, image)
        return name
