"""Choose how a project is linked: by the user's command, or by a link that `llearn-cc` recorded."""

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from llearn.core import Module, Project, Toolchain, UserError
from llearn.core.flags.response_files import read_arguments
from llearn.core.project.reach import Boundary, Reach
from llearn.core.project.roots import is_shared
from llearn.core.text import read_text
from llearn.policy.compile.confined_link import REMEDY, RecordedLinker
from llearn.policy.compile.link import Linker
from llearn.policy.compile.link_arguments import LinkWord, reduce_link
from llearn.policy.compile.link_inputs import (
    LinkInput,
    ModuleFinder,
    module_numbers,
    renumbered,
)
from llearn.policy.compile.recording import links_file

_LARGEST_BYTES = 256 << 20
_MOST_NAMES_SHOWN = 20
_ATTACHED_PATH = re.compile(r"-[LTR](.+)|-[\w-]+=(.+)", re.S)


@dataclass(frozen=True)
class _JsonLink:
    directory: str
    output: str
    arguments: list[str]


@dataclass(frozen=True)
class _Link:
    """A recorded link, with the project's modules found among its inputs."""

    name: str
    """The output's path from the database's folder."""
    directory: Path
    is_for_cxx: bool
    inputs: list[LinkInput]
    boundary: Boundary

    @property
    def modules(self) -> list[int]:
        return module_numbers(self.inputs)


def choose_link(
    project: Project, command: str | None, program: str | None, toolchain: Toolchain
) -> tuple[Project, Linker | None]:
    """Give the linker for the user's command or else, if the build's links were recorded, for one.

    For a recorded link, the project is cut down to the modules that it links. That is the link of
    `program`, or else the one with the most modules.
    """
    if command is not None:
        if program:
            raise UserError("--program chooses a recorded link, and --link gives one.", "Drop one.")
        return project, Linker(command, toolchain)
    links = [link for link in _recorded_links(project) if link.modules]
    if program:
        link = _named(links, program)
    elif links:
        link = max(links, key=lambda each: len(each.modules))
    else:
        return project, None
    note = f"Using the recorded link of {link.name}"
    if len(link.modules) < len(project.modules):
        note += f", which has {len(link.modules):,} of the {len(project.modules):,} modules"
    note += "."
    if not program and (others := [each for each in links if each is not link]):
        note += f" For another, give --program NAME, of: {_names(others)}."
    return _cut_down(project, link.modules, note), _linker(link, project.modules, toolchain)


def _named(links: list[_Link], program: str) -> _Link:
    if not links:
        raise UserError(
            f"No link of these sources is recorded, so there is no {program}.",
            "Build with llearn-cc and LLEARN_RECORD, or give the link with --link.",
        )
    parts = Path(program).parts
    found = [link for link in links if Path(link.name).parts == parts]
    found = found or [link for link in links if Path(link.name).parts[-len(parts) :] == parts]
    if len(found) == 1:
        return found[0]
    cause = "Several recorded links make" if found else "No recorded link makes"
    raise UserError(f"{cause} {program}.", f"Give --program one of: {_names(found or links)}.")


def _names(links: list[_Link]) -> str:
    names = [link.name for link in sorted(links, key=lambda link: -len(link.modules))]
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _recorded_links(project: Project) -> Iterator[_Link]:
    databases = (file for file in project.files() if file.suffix.lower() == ".json")
    for database in dict.fromkeys(databases):
        if (file := links_file(database)).is_file():
            yield from _read_links(file, project.modules)


def _read_links(file: Path, modules: Sequence[Module]) -> Iterator[_Link]:
    # The user named the database at most, so this file is never more trusted than its folder.
    folder = file.parent.resolve()
    boundary = Boundary(folder)

    def guard(path: Path) -> None:
        path = path.resolve()
        if path.name.startswith(".") or not boundary.allows(path):
            raise PermissionError(f"{path} is hidden, or outside {boundary.folder}")

    finder = ModuleFinder(modules, guard)
    try:
        guard(file)
        for entry in msgspec.json.decode(read_text(file, _LARGEST_BYTES), type=list[_JsonLink]):
            compiler, *words = entry.arguments
            if any("\0" in word for word in words):
                raise ValueError("a command holds a NUL character")
            directory = (folder / entry.directory).resolve()
            output = (directory / entry.output).resolve()
            arguments = read_arguments(words, directory, guard)
            modes = [each.value for each in arguments if each.name == "--driver-mode="]
            is_for_cxx = modes[-1] == "g++" if modes else compiler.endswith("++")
            inputs = finder.inputs_of(reduce_link(arguments, directory, guard), directory, output)
            name = str(output.relative_to(folder, walk_up=True))
            yield _Link(name, directory, is_for_cxx, inputs, boundary)
    except (ValueError, OSError, msgspec.DecodeError) as error:
        raise UserError(f"Cannot read the links in {file}: {error}.", REMEDY) from None


def _cut_down(project: Project, numbers: list[int], note: str) -> Project:
    """A project with only some of its modules, and with one more note."""
    wanted, counter = set(numbers), itertools.count()
    first, *others = (
        replace(part, modules=[m for m in part.modules() if next(counter) in wanted].__iter__)
        for part in project.inputs
    )
    return replace(project, inputs=(replace(first, notes=[*first.notes, note]), *others))


def _linker(link: _Link, all_modules: Sequence[Module], toolchain: Toolchain) -> RecordedLinker:
    modules = [all_modules[number] for number in link.modules]
    new_numbers = {old: new for new, old in enumerate(link.modules)}
    words = ["llearn-c++" if link.is_for_cxx else "llearn-cc"]
    for item in link.inputs:
        words += item.spelled() if isinstance(item, LinkWord) else [item.name]
    return RecordedLinker(
        shlex.join(words),
        toolchain,
        inputs=tuple(renumbered(item, new_numbers) for item in link.inputs),
        directory=link.directory,
        readable=_readable(link, modules) if modules[0].limits.confined else (),
        limits=modules[0].limits,
    )


def _readable(link: _Link, modules: list[Module]) -> tuple[Path, ...]:
    """What the modules' compiles may read, and within the boundary, what the link names."""
    root = modules[0].root
    named = (word.text for word in link.inputs if isinstance(word, LinkWord))
    paths = [path for text in named for path in _existing_paths(text, link.directory)]
    reach = Reach.of(paths, root, link.boundary)
    # A linker script may include its neighbours, and a shared library need its own.
    nearby = [link.directory, *(path.parent for path in paths if path.is_file())]
    reach += Reach(tuple(f for f in nearby if link.boundary.allows(f) and not is_shared(f)))
    reach += Reach(tuple({module.root for module in modules}))
    for each in {module.reach for module in modules}:
        reach += each
    return tuple(dict.fromkeys(reach.rules(root, modules[0].listing)[0]))


def _existing_paths(word: str, folder: Path) -> Iterator[Path]:
    attached = _ATTACHED_PATH.fullmatch(word)
    value = (attached[1] or attached[2]) if attached else word
    # -rpath and -rpath-link take lists.
    for name in filter(None, dict.fromkeys([value, *value.split(":")])):
        with contextlib.suppress(OSError):
            yield (folder / name).resolve(strict=True)
