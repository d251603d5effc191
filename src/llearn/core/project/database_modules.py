"""Make modules of the entries of a compilation database."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from llearn.core.errors import OUTSIDE, Refusal, UserError
from llearn.core.flags.gcc import gcc_flags
from llearn.core.flags.options import parse
from llearn.core.flags.reduce import lto_of, named_paths, reduce_flags
from llearn.core.project.database import Entry, read_database
from llearn.core.project.module import COMPILER_PROPER, Module
from llearn.core.project.own_command import CompilerSearch, OwnCommand
from llearn.core.project.precompiled import with_headers_for_pch
from llearn.core.project.reach import Boundary, Reach, repository_of
from llearn.core.project.roots import is_shared, roots_of

UNKNOWN_COMPILER = "unknown compiler"
_HOW_TO_TRUST = "To trust the database, name the file itself in place of its folder"


def database_modules(database: Path, given: Path | None) -> tuple[list[Module], list[str]]:
    """Make a database's modules, and notes for the user about them.

    `given` is the folder in which the database was found, or None if the user named the file and so
    trusts it.
    """
    boundary = Boundary(given)
    everything = read_database(database, boundary)
    entries = [entry for entry in with_headers_for_pch(everything) if entry.language]
    _check_usable(entries, database, boundary)
    source_folders = [entry.source.parent for entry in entries if not entry.out_of_reach]
    roots = roots_of(set(source_folders), database.resolve().parent)
    if given:
        roots = {
            folder: given if root.is_relative_to(given) else root for folder, root in roots.items()
        }
    sizes = Counter(roots[folder] for folder in source_folders)
    ((main_root, _),) = sizes.most_common(1)
    reach_of = functools.cache(lambda path, root: Reach.of([path], root, boundary))
    search = CompilerSearch(_input_folders(database, roots.values()), is_trusted=given is None)
    find_compiler = functools.cache(search.find)
    modules = []
    for entry in entries:
        root = roots.get(entry.source.parent, main_root)
        module = _as_module(entry, root, boundary, reach_of)
        if not (module.refusal or entry.driver.name.startswith("llearn-")):
            program = find_compiler(entry.driver.word, entry.folder)
            module = replace(module, own=_own_command(program, entry, module))
        modules.append(
            replace(
                module, lto=lto_of(entry.arguments), output=entry.output, spelling=entry.spelling
            )
        )
    others = len(everything) - len(entries)
    notes = [f"Entries left out as neither C nor C++: {others}."] if others else []
    return modules, notes


def _input_folders(database: Path, roots: Iterable[Path]) -> tuple[Path, ...]:
    """The folders of a database and its sources, and the working copies that they are in."""
    folders = {database.parent.resolve(), *roots}
    repositories = filter(None, map(repository_of, folders))
    return (*folders, *(folder for folder in repositories if not is_shared(folder)))


def _own_command(program: Path | Refusal, entry: Entry, module: Module) -> OwnCommand:
    lto = lto_of(entry.arguments)
    for_clang = (*module.arguments, f"-flto={lto}") if lto else tuple(module.arguments)
    for_gcc = gcc_flags(entry.arguments, entry.folder, module.root)
    return OwnCommand(program, for_gcc, for_clang, entry.driver.is_cross_gcc)


def _check_usable(entries: list[Entry], database: Path, boundary: Boundary) -> None:
    if not entries:
        raise UserError(
            f"{database} lists no C or C++ file.",
            "Make it again from a clean build: `make clean`, then `bear -- make`.",
        )
    if not any(entry.source.exists() for entry in entries):
        raise UserError(
            f"None of the files that {database} lists exists, such as {entries[0].source}.",
            "If the project has moved, make the database again where it now is.",
        )
    if all(entry.out_of_reach for entry in entries):
        raise UserError(
            f"{database} names {entries[0].out_of_reach}, and a database that is found in a folder"
            f" reaches only the files in {boundary.folder} that are not hidden.",
            f"{_HOW_TO_TRUST}: {database}",
        )


def _as_module(
    entry: Entry, root: Path, boundary: Boundary, reach_of: Callable[[Path, Path], Reach]
) -> Module:
    assert entry.language
    if entry.out_of_reach:
        is_inside = entry.source.is_relative_to(root)
        path = str(entry.source.relative_to(root)) if is_inside else entry.source.name
        message = f"The database names {entry.out_of_reach.name}, which is hidden or outside."
        refusal = Refusal(OUTSIDE, f"{message} {_HOW_TO_TRUST}.")
        return Module(root, path, path, entry.language, refusal=refusal)
    path = str(entry.source.relative_to(root))
    target = parse([f"--target={entry.driver.target}"] if entry.driver.target else [])
    try:
        flags = reduce_flags([*target, *entry.arguments], entry.folder, root)
    except ValueError as error:
        return Module(
            root, path, path, entry.language, refusal=Refusal("rejected flag", f"{error}.")
        )
    reach = _reach_of_entry(entry, root, boundary)
    for named in named_paths(flags.kept, root):
        reach += reach_of(named, root)
    module = Module(root, path, path, entry.language, flags.kept, flags.repairs, reach=reach)
    return replace(module, refusal=_why_not_understood(entry))


def _reach_of_entry(entry: Entry, root: Path, boundary: Boundary) -> Reach:
    """Allow an entry's source file, the source's folder, and the folder that it was built in."""
    folders = tuple(
        folder
        for folder in (entry.source.parent, entry.folder)
        if boundary.allows(folder) and not is_shared(folder) and not Reach().allows(folder, root)
    )
    source = (entry.source.resolve(),) if entry.source.is_file() else ()
    return Reach(folders, source)


def _why_not_understood(entry: Entry) -> Refusal | None:
    for argument in entry.arguments:
        is_other_driver = argument.name == "--driver-mode=" and argument.value not in ("gcc", "g++")
        if is_other_driver or argument.words[0].startswith(COMPILER_PROPER):
            message = f"With {argument.words[0]}, the options are not those of clang's driver."
            return Refusal("rejected flag", f"{message} Record the command that the build ran.")
    if entry.driver.is_known:
        return None
    return Refusal(
        UNKNOWN_COMPILER,
        f"{entry.driver.name} is neither GCC nor clang, so its target is not known. If it takes"
        " their options, name its target with --flags=--target=TRIPLE.",
    )
