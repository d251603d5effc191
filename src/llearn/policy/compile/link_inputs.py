"""Find a project's modules among the inputs of a link: as objects, as sources and in archives."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llearn.core import Module
from llearn.core.flags.response_files import Guard
from llearn.core.llvm.compiler import ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC
from llearn.core.llvm.elf import archive_members
from llearn.policy.compile.link_arguments import LinkWord

_STATIC = re.compile(r"--?(static(-pie)?|Bstatic|dn|non_shared)")
_DYNAMIC = re.compile(r"--?(Bdynamic|dy|call_shared)")
_LIBRARY_FOLDER = re.compile(r"(?:-L|--library-path=?)(.*)")
_LONG_NAMES = re.compile(rb"// {46}(\d+) *`\n")


class ObjectFile(NamedTuple):
    """An object that a link takes."""

    name: str
    """Its path in the build, or its name in an archive. A linker script may select it by that."""
    content: int | bytes
    """The number of the module that it is made from, or else its bytes."""


class Archive(NamedTuple):
    """A static library with at least one module in it."""

    name: str
    members: tuple[ObjectFile, ...]


type LinkInput = LinkWord | ObjectFile | Archive


def module_numbers(inputs: Sequence[LinkInput]) -> list[int]:
    """The numbers of the modules that a link takes, in ascending order."""
    objects = [each for each in inputs if isinstance(each, ObjectFile)]
    objects += [member for each in inputs if isinstance(each, Archive) for member in each.members]
    return sorted({each.content for each in objects if isinstance(each.content, int)})


def renumbered(item: LinkInput, numbers: dict[int, int]) -> LinkInput:
    """An input with new numbers for its modules."""

    def moved(file: ObjectFile) -> ObjectFile:
        is_module = isinstance(file.content, int)
        return file._replace(content=numbers[int(file.content)]) if is_module else file

    if isinstance(item, Archive):
        return item._replace(members=tuple(map(moved, item.members)))
    return moved(item) if isinstance(item, ObjectFile) else item


def library_folders(words: Sequence[LinkWord]) -> Iterator[str]:
    """The folders that `-L` names, in order."""
    for word, following in itertools.pairwise([*words, LinkWord("", "input")]):
        if word.kind != "input" and (option := _LIBRARY_FOLDER.fullmatch(word.text)):
            yield option[1] or following.text


@dataclass(frozen=True)
class ModuleFinder:
    """Knows which module each of a build's objects was made from."""

    modules: Sequence[Module]
    guard: Guard
    """Raises a `PermissionError` for a file that must not be read."""

    def inputs_of(self, words: Sequence[LinkWord], folder: Path, output: Path) -> list[LinkInput]:
        """A link's words, with modules and archives in place of the words that stand for those."""
        folders = [folder / name for name in library_folders(words)]
        is_static = any(_STATIC.fullmatch(word.text) for word in words if word.kind == "driver")
        inputs: list[LinkInput] = []
        for word in words:
            file = None
            if word.kind == "driver":
                pass
            elif _STATIC.fullmatch(word.text) or _DYNAMIC.fullmatch(word.text):
                is_static = bool(_STATIC.fullmatch(word.text))
            elif word.text.startswith("-l"):
                file = _find_library(word.text[2:], folders, is_static=is_static)
            elif not word.text.startswith("-"):
                file = folder / word.text
            inputs.append((file and self._input(file, folder, output)) or word)
        return inputs

    def _input(self, file: Path, folder: Path, output: Path) -> ObjectFile | Archive | None:
        name = str(file.relative_to(folder, walk_up=True))
        file = file.resolve()
        if (number := self._by_output.get(file)) is not None:
            return ObjectFile(name, number)
        for number in self._by_source.get(file, ()):
            # A command that compiles and links at once has the same output for both.
            if self.modules[number].output == output:
                return ObjectFile(f"{name}.o", number)
        if len(self._by_source.get(file, ())) == 1:
            return ObjectFile(f"{name}.o", self._by_source[file][0])
        members = self._members(file)
        has_module = any(isinstance(member.content, int) for member in members)
        return Archive(name, members) if has_module else None

    def _members(self, archive: Path) -> tuple[ObjectFile, ...]:
        magic = self._read(archive, len(ARCHIVE_MAGIC))
        if magic == THIN_ARCHIVE_MAGIC:
            files = [(archive.parent / name).resolve() for name in _thin_names(self._read(archive))]
            return tuple(
                ObjectFile(f.name, self._by_output[f] if f in self._by_output else self._read(f))
                for f in files
            )
        if magic != ARCHIVE_MAGIC:
            return ()
        members: list[ObjectFile] = []
        taken: set[int] = set()
        for name, content in archive_members(self._read(archive)):
            number = self._module_of_member(name, content, taken)
            members.append(ObjectFile(name, content if number is None else number))
            if number is not None:
                taken.add(number)
        return tuple(members)

    def _module_of_member(self, name: str, content: bytes, taken: set[int]) -> int | None:
        """Find a member by its content: an archive keeps no folders, and libtool renames files."""
        alike = self._by_size.get(len(content), ())
        same = [(n, file) for n, file in alike if n not in taken and self._read(file) == content]
        if same:
            return next((n for n, file in same if file.name == name), same[0][0])
        # The build may have deleted the object once it was in the archive.
        gone = [n for n in self._deleted_by_name.get(name, ()) if n not in taken]
        return gone[0] if len(gone) == 1 else None

    def _read(self, file: Path, size: int = -1) -> bytes:
        """A file's bytes, or none if it is missing or out of reach."""
        try:
            self.guard(file)
            if not file.is_file():
                return b""
            with file.open("rb") as stream:
                return stream.read(size)
        except OSError:
            return b""

    @functools.cached_property
    def _by_output(self) -> dict[Path, int]:
        return {module.output: n for n, module in enumerate(self.modules) if module.output}

    @functools.cached_property
    def _by_source(self) -> dict[Path, list[int]]:
        numbers = defaultdict(list)
        for number, module in enumerate(self.modules):
            numbers[(module.root / module.path).resolve()].append(number)
        return numbers

    @functools.cached_property
    def _by_size(self) -> dict[int, list[tuple[int, Path]]]:
        objects = defaultdict(list)
        for file, number in self._by_output.items():
            if file.is_file():
                objects[file.stat().st_size].append((number, file))
        return objects

    @functools.cached_property
    def _deleted_by_name(self) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for file, number in self._by_output.items():
            if not file.exists():
                numbers[file.name].append(number)
        return numbers


def _find_library(name: str, folders: Sequence[Path], *, is_static: bool) -> Path | None:
    """The file that `-lNAME` stands for, if it is in one of the link's own folders."""
    if name.startswith(":"):
        names = [name[1:]]
    else:
        names = [f"lib{name}.a"] if is_static else [f"lib{name}.so", f"lib{name}.a"]
    files = (folder / file_name for folder in folders for file_name in names)
    return next((file for file in files if file.is_file()), None)


def _thin_names(archive: bytes) -> list[str]:
    """The paths in a thin archive, all of which are in its table of long names."""
    if not (header := _LONG_NAMES.search(archive)):
        return []
    table = archive[header.end() : header.end() + int(header[1])]
    return [name.decode(errors="surrogateescape") for name in table.split(b"/\n") if name.strip()]
