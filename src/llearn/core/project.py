"""Turn the paths that a user gives into modules."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core.confine import require_confinement
from llearn.core.database import DATABASE_NAME, Entry, read_database
from llearn.core.errors import UserError
from llearn.core.flags import group_flags, named_paths, relevant_flags
from llearn.core.mlgo import DESCRIPTION, read_mlgo_corpus
from llearn.core.module import (
    CLANG_LANGUAGES,
    DEFAULT_LEVEL,
    LANGUAGE_OF_SUFFIX,
    LLVM_IR,
    LLVM_LANGUAGES,
    SOURCE_LANGUAGES,
    Module,
)
from llearn.core.process import Limits
from llearn.core.source_table import TABLE_SUFFIXES, read_sources
from llearn.core.sqlite import scratch_database
from llearn.core.storage import printable
from llearn.core.tree import SourceTree

_WHAT_TO_GIVE = f"Give a source file, a folder or a table of them, or a {DATABASE_NAME}."
_SECONDS_FOR_A_LOOSE_FILE, _MORE_SECONDS_PER_MEGABYTE = 60, 60
# Make's dependency files end in .d as well, and MATLAB's programs in .m.
_REALLY_IS = {
    ".d": re.compile(rb"(?!\s*[^\s/]\S*( \S+)*\.(o|obj|d|lo|rlib|rmeta) ?:|/\S+:)"),
    ".m": re.compile(rb".*?(#\s*i(mport|nclude)|@(interface|implementation|import))", re.S),
}


@dataclass(frozen=True)
class _Input:
    root: Path
    modules: Callable[[], Iterator[Module]]
    notes: list[str] = field(default_factory=list)
    names_are_unique: bool = False


@dataclass(frozen=True)
class Project:
    """A codebase, as translation units. They are made as they are asked for, not held."""

    inputs: tuple[_Input, ...]
    flags: tuple[str, ...] = ()
    timeout: float | None = None
    confined: bool = True

    @classmethod
    def open(
        cls,
        *paths: str | Path,
        flags: Sequence[str] = (),
        languages: Collection[str] = SOURCE_LANGUAGES,
        timeout: float | None = None,
        confined: bool = True,
    ) -> Project:
        """Read source files, folders, compilation databases and tables of source text.

        `flags` go after the own flags of each module that LLVM's tools compile, and their paths
        start from the working folder. `timeout` is the seconds that one compile may take.
        """
        if not paths:
            raise UserError("No input was named.", _WHAT_TO_GIVE)
        inputs = tuple(_locate(Path(path), languages) for path in paths)
        if confined:
            require_confinement()
        project = cls(inputs, tuple(group_flags(flags, Path.cwd())), timeout, confined)
        if next(iter(project), None) is None:
            kinds = " or ".join(languages) if len(languages) < 4 else "known"
            raise UserError(f"{paths[0]} holds no {kinds} source code.", _WHAT_TO_GIVE)
        return project

    @property
    def root(self) -> Path:
        """The folder given or, for a database, its sources' common ancestor."""
        return Path(os.path.commonpath([found.root for found in self.inputs]))

    @property
    def name(self) -> str:
        """The root's name, or its parent's if it is only called `src`."""
        return (self.root.parent if self.root.name in ("src", "lib", "source") else self.root).name

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about how the input was read."""
        return tuple(note for found in self.inputs for note in found.notes)

    @functools.cached_property
    def modules(self) -> tuple[Module, ...]:
        """All the modules at once. For millions, iterate over the project instead."""
        return tuple(self)

    def __iter__(self) -> Iterator[Module]:
        labelled = len({found.root for found in self.inputs}) > 1
        unique = len(self.inputs) == 1 and self.inputs[0].names_are_unique
        with scratch_database() as names:
            names.execute("CREATE TABLE seen (name PRIMARY KEY, times) WITHOUT ROWID")
            count = "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
            for found in self.inputs:
                extra = relevant_flags(self.flags, Path.cwd(), found.root)
                for module in found.modules():
                    name = f"{found.root.name}/" * labelled + module.name
                    if not unique:
                        answer = names.execute(f"{count} RETURNING times", [printable(name)])
                        ((times,),) = answer.fetchall()
                        name += f"#{times}" * (times > 1)
                    yield self._completed(module, printable(name), extra)

    def _completed(self, module: Module, name: str, extra: tuple[str, ...]) -> Module:
        extra = extra if module.language in LLVM_LANGUAGES else ()
        seconds = Limits.seconds if self.timeout is None else self.timeout
        if self.timeout is None and module.is_loose:
            seconds = _SECONDS_FOR_A_LOOSE_FILE + _MORE_SECONDS_PER_MEGABYTE * module.size() / 1e6
        return replace(
            module,
            name=name,
            flags=module.flags + extra,
            readable=module.readable + named_paths(extra, module.root),
            limits=Limits(seconds, confined=self.confined),
        )

    def llvm_modules(self) -> list[Module]:
        """The modules that clang or llc turns into machine code."""
        return [m for m in self.modules if m.language in LLVM_LANGUAGES]

    def level_notes(self, level: str = DEFAULT_LEVEL) -> tuple[str, ...]:
        """Say for how many modules the optimisation level is ours and not the project's."""
        compiled = self.llvm_modules()
        unnamed = sum(module.level is None for module in compiled)
        if not unnamed:
            return ()
        which = "" if unnamed == len(compiled) else f" for {unnamed} of the files"
        return (f"No optimisation level is named{which}, so machine code is {level}.",)


def _locate(path: Path, languages: Collection[str]) -> _Input:
    if not path.exists():
        raise UserError(f"{path} does not exist.", _WHAT_TO_GIVE)
    if LLVM_IR in languages and (path.name == DESCRIPTION or (path / DESCRIPTION).is_file()):
        root = (path if path.is_dir() else path.parent).resolve()
        modules = read_mlgo_corpus(root)
        return _Input(root, lambda: iter(modules))
    if path.is_file() and path.suffix.lower() == ".json":
        return _from_database(path, None)
    if (path / DATABASE_NAME).is_file():
        return _from_database(path / DATABASE_NAME, path.resolve())
    if path.is_dir():
        tree = SourceTree.scan(path.resolve())
    else:
        # A file that is named is read wherever a link leads.
        tree = SourceTree(path.resolve().parent, [path.resolve().name])
    suffixes = tuple(suffix for suffix, name in LANGUAGE_OF_SUFFIX.items() if name in languages)
    if not any(file.endswith(suffixes) for file in tree.files):
        tables = [file for file in tree.files if file.endswith(TABLE_SUFFIXES)]
        return _from_tables(tree.root, tables, languages)
    notes = [
        f"Flags were guessed. For the build's own, give {path / file}."
        for file in tree.files
        if file.endswith(f"/{DATABASE_NAME}")
    ]
    return _Input(tree.root, lambda: _loose_files(tree, suffixes), notes[:1], names_are_unique=True)


def _loose_files(tree: SourceTree, suffixes: tuple[str, ...]) -> Iterator[Module]:
    for file in tree.files:
        suffix = file[file.rfind(".") :]
        if suffix in suffixes and (
            suffix not in _REALLY_IS or _REALLY_IS[suffix].match(tree.read(file))
        ):
            language = LANGUAGE_OF_SUFFIX[suffix]
            flags = tree.include_flags(file) if language in CLANG_LANGUAGES else ()
            yield Module(tree.root, file, file, language, flags, tree=tree)


def _from_tables(root: Path, files: list[str], languages: Collection[str]) -> _Input:
    # A corpus, ours or SLTrans, holds each file twice. Its IR stands in for its missing headers.
    pairs = [file for file in files if Path(file).name.startswith("Perf_Optimized-")]
    notes: list[str] = []

    def modules() -> Iterator[Module]:
        others = 0
        for table in pairs or files:
            for row in read_sources(root / table, as_ir=bool(pairs) and LLVM_IR in languages):
                if row.language is None or row.language not in languages:
                    others += 1
                    continue
                text = row.text.encode(errors="surrogateescape")
                name = f"{row.path}#{hashlib.sha256(text).hexdigest()[:8]}"
                yield Module(root, row.path, name, row.language, text=text, licence=row.licence)
        notes[:] = [f"Rows left out as in other languages: {others:,}."] * bool(others)

    return _Input(root, modules, notes)


def _from_database(database: Path, folder: Path | None) -> _Input:
    everything = read_database(database)
    entries = [entry for entry in everything if entry.language]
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
    root = Path(os.path.commonpath([entry.source.parent for entry in entries]))
    if folder and root.is_relative_to(folder):
        root = folder
    modules = [_as_module(entry, entry.language, root) for entry in entries if entry.language]
    others = len(everything) - len(entries)
    notes = [f"Entries left out as neither C nor C++: {others}."] * bool(others)
    return _Input(root, lambda: iter(modules), notes)


def _as_module(entry: Entry, language: str, root: Path) -> Module:
    path, flags = (
        str(entry.source.relative_to(root)),
        relevant_flags(entry.flags, entry.folder, root),
    )
    readable = (entry.folder, entry.source, *named_paths(flags, root))
    return Module(root, path, path, language, flags, readable=readable)
