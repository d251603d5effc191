"""Choose how a project is linked: by the user's command, or by a link that `llearn-cc` recorded."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from llearn.core import Module, Project, Toolchain, UserError
from llearn.core.cross.installed import InstalledCompiler, installed_compiler
from llearn.core.cross.own import own_compiler
from llearn.core.flags.command import split_command
from llearn.core.flags.response_files import read_arguments
from llearn.core.project.reach import Boundary, Reach
from llearn.core.project.roots import is_shared
from llearn.core.text import read_text
from llearn.policy.compile.confined_link import REMEDY, ConfinedLinker
from llearn.policy.compile.link import Linker
from llearn.policy.compile.link_arguments import LinkWord, existing_paths, reduce_link
from llearn.policy.compile.link_inputs import (
    LinkInput,
    ModuleFinder,
    module_numbers,
    renumbered,
)
from llearn.policy.compile.recording import links_file

_LARGEST_BYTES = 256 << 20
_MOST_NAMES_SHOWN = 20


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
    gcc: str | None
    """The name of the GCC that the command is for, if it is for one."""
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
            driver = split_command([compiler], directory)[0]
            gcc = driver.name if driver.is_known and "clang" not in driver.name else None
            reduced = reduce_link(arguments, directory, guard, for_gcc=bool(gcc))
            inputs = finder.inputs_of(reduced, directory, output)
            name = str(output.relative_to(folder, walk_up=True))
            yield _Link(name, directory, is_for_cxx, gcc, inputs, boundary)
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


def _linker(link: _Link, all_modules: Sequence[Module], toolchain: Toolchain) -> ConfinedLinker:
    modules = [all_modules[number] for number in link.modules]
    new_numbers = {old: new for new, old in enumerate(link.modules)}
    words = ["llearn-c++" if link.is_for_cxx else "llearn-cc"]
    for item in link.inputs:
        words += item.spelled() if isinstance(item, LinkWord) else [item.name]
    linker = ConfinedLinker(
        shlex.join(words),
        toolchain,
        inputs=tuple(renumbered(item, new_numbers) for item in link.inputs),
        directory=link.directory,
        readable=_readable(link, modules) if modules[0].limits.confined else (),
        limits=modules[0].limits,
        compiler=_gcc_beside(modules[0], link.gcc) if link.gcc else None,
    )
    # With LLEARN_LIKE, llearn-cc gives any link of bitcode to lld.
    return linker.with_lld() if link.gcc and any(module.lto for module in modules) else linker


def _gcc_beside(module: Module, name: str) -> InstalledCompiler:
    """The GCC of a name, from the folder of a module's own, as a link may not choose a program."""
    own = own_compiler(module)
    if not (isinstance(own, InstalledCompiler) and own.program.with_name(name).is_file()):
        raise UserError(f"The recorded link is for {name}, which is not the compiles' GCC.", REMEDY)
    return installed_compiler(own.program.with_name(name), own.limits)


def _readable(link: _Link, modules: list[Module]) -> tuple[Path, ...]:
    """What the modules' compiles may read, and within the boundary, what the link names."""
    root = modules[0].root
    named = (word.text for word in link.inputs if isinstance(word, LinkWord))
    paths = [path for text in named for path in existing_paths(text, link.directory)]
    reach = Reach.of(paths, root, link.boundary)
    # A linker script may include its neighbours, and a shared library need its own.
    nearby = [link.directory, *(path.parent for path in paths if path.is_file())]
    reach += Reach(tuple(f for f in nearby if link.boundary.allows(f) and not is_shared(f)))
    reach += Reach(tuple({module.root for module in modules}))
    for each in {module.reach for module in modules}:
        reach += each
    return tuple(dict.fromkeys(reach.rules(root, modules[0].listing)[0]))
