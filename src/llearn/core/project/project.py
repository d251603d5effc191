"""Turn the paths that a user gives into modules."""

import functools
import hashlib
import itertools
import os
import re
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llearn.core.cross.modules import as_its_gcc_builds
from llearn.core.errors import UserError
from llearn.core.flags.extra import ExtraFlags
from llearn.core.process.confine import require_confinement
from llearn.core.process.run import Limits
from llearn.core.project.database import DATABASE_NAME
from llearn.core.project.database_modules import database_modules
from llearn.core.project.languages import (
    CLANG_LANGUAGES,
    LANGUAGE_OF_SUFFIX,
    LLVM_IR,
    LLVM_LANGUAGES,
    SOURCE_LANGUAGES,
)
from llearn.core.project.mlgo import DESCRIPTION, read_mlgo_corpus
from llearn.core.project.module import DEFAULT_LEVEL, Module
from llearn.core.project.reach import Reach
from llearn.core.project.roots import is_home, is_shared
from llearn.core.project.source_table import TABLE_SUFFIXES, read_sources
from llearn.core.project.tree import SourceTree
from llearn.core.store.files import printable
from llearn.core.store.sqlite import scratch_database

_WHAT_TO_GIVE = f"Give a source file, a folder or a table of them, or a {DATABASE_NAME}."
_SECONDS_FOR_A_LOOSE_FILE, _MORE_SECONDS_PER_MEGABYTE = 60, 60
# Make's dependency files end in .d as well, and MATLAB's programs in .m.
_CONTENT_CHECKS = {
    ".d": re.compile(rb"(?!\s*[^\s/]\S*( \S+)*\.(o|obj|d|lo|rlib|rmeta) ?:|/\S+:)"),
    ".m": re.compile(rb".*?(#\s*i(mport|nclude)|@(interface|implementation|import))", re.S),
}


@dataclass(frozen=True)
class _Input:
    """The modules under one root, from one of the paths that the user gave."""

    root: Path
    modules: Callable[[], Iterator[Module]]
    notes: list[str] = field(default_factory=list)
    names_are_unique: bool = False
    files: Sequence[str | Path] = ()
    """The sources, and the database or tables, relative to the root."""


@dataclass(frozen=True)
class Project:
    """A codebase, as translation units. Iterating makes them one by one, in little memory."""

    inputs: tuple[_Input, ...]
    flags: ExtraFlags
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

        `flags` are clang's. They go after each module's own, and their paths start from the
        working folder. `timeout` is the seconds that one compile may take.
        """
        if not paths:
            raise UserError("No input was named.", _WHAT_TO_GIVE)
        inputs = tuple(part for path in paths for part in _locate(Path(path), languages))
        if confined:
            require_confinement()
        project = cls(inputs, ExtraFlags.read(flags), timeout, confined)
        if next(iter(project), None) is None:
            kinds = " or ".join(languages) if len(languages) < 4 else "known"
            raise UserError(f"{paths[0]} holds no {kinds} source code.", _WHAT_TO_GIVE)
        return project

    @property
    def root(self) -> Path:
        """The common ancestor of the inputs' roots, or the first root if they are unrelated."""
        ancestor = Path(os.path.commonpath([part.root for part in self.inputs]))
        return self.inputs[0].root if is_shared(ancestor) else ancestor

    @property
    def name(self) -> str:
        """The root's name, or its parent's if it is only called `src`."""
        return _label(self.root.parent if self.root.name in ("src", "lib", "source") else self.root)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about how the input was read."""
        return tuple(note for part in self.inputs for note in part.notes)

    @functools.cached_property
    def modules(self) -> tuple[Module, ...]:
        """All the modules at once. For millions, iterate over the project instead."""
        return tuple(self)

    def files(self) -> Iterator[Path]:
        """The project's sources, databases and tables. Headers are not known until it compiles."""
        return (part.root / file for part in self.inputs for file in part.files)

    def __iter__(self) -> Iterator[Module]:
        has_several_roots = len({part.root for part in self.inputs}) > 1
        names_are_unique = len(self.inputs) == 1 and self.inputs[0].names_are_unique
        listing = secrets.token_hex(8)
        with scratch_database() as names:
            names.execute("CREATE TABLE seen (name PRIMARY KEY, times) WITHOUT ROWID")
            count = "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
            for part in self.inputs:
                for module in part.modules():
                    name = (
                        f"{_label(part.root)}/{module.name}" if has_several_roots else module.name
                    )
                    if not names_are_unique:
                        answer = names.execute(f"{count} RETURNING times", [printable(name)])
                        ((times,),) = answer.fetchall()
                        if times > 1:
                            name += f"#{times}"
                    yield self._completed(self.flags.added_to(module), printable(name), listing)

    def _completed(self, module: Module, name: str, listing: str) -> Module:
        """Give a module its unique name, its limits, and any cross compiler's defaults."""
        seconds = Limits.seconds if self.timeout is None else self.timeout
        if self.timeout is None and module.is_loose:
            seconds = _SECONDS_FOR_A_LOOSE_FILE + _MORE_SECONDS_PER_MEGABYTE * module.size() / 1e6
        limits = Limits(seconds, confined=self.confined)
        return as_its_gcc_builds(replace(module, name=name, limits=limits, listing=listing))

    def llvm_modules(self) -> list[Module]:
        """The modules that clang or llc turns into machine code."""
        return [m for m in self.modules if m.language in LLVM_LANGUAGES]

    def level_notes(self, level: str = DEFAULT_LEVEL) -> tuple[str, ...]:
        """Say how many modules get the default optimisation level, as their flags name none."""
        compiled = self.llvm_modules()
        unnamed = sum(module.level is None for module in compiled)
        if not unnamed:
            return ()
        which = "" if unnamed == len(compiled) else f" for {unnamed} of the files"
        return (f"No optimisation level is named{which}, so machine code is {level}.",)


def _label(root: Path) -> str:
    return "home" if is_home(root) else root.name


def _locate(path: Path, languages: Collection[str]) -> list[_Input]:
    if not path.exists():
        raise UserError(f"{path} does not exist.", _WHAT_TO_GIVE)
    if LLVM_IR in languages and (path.name == DESCRIPTION or (path / DESCRIPTION).is_file()):
        root = (path if path.is_dir() else path.parent).resolve()
        modules = read_mlgo_corpus(root)
        return [
            _Input(root, lambda: iter(modules), files=[DESCRIPTION, *(m.path for m in modules)])
        ]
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
        tables = [file for file in tree.files if file.lower().endswith(TABLE_SUFFIXES)]
        for table in tables if path.is_dir() else ():
            if not Reach().allows((tree.root / table).resolve(), tree.root):
                cause = f"{path / table} links to a hidden file, or out of the folder."
                raise UserError(cause, "To read it, name that table itself.")
        return [_from_tables(tree.root, tables, languages)]
    notes = [
        f"Flags were guessed. For the build's own, give {path / file}."
        for file in tree.files
        if file.endswith(f"/{DATABASE_NAME}")
    ]
    reach = Reach() if path.is_dir() else Reach(named=(path.resolve(),))
    loose = functools.partial(_loose_files, tree, suffixes, reach)
    sources = [file for file in tree.files if file.endswith(suffixes)]
    return [_Input(tree.root, loose, notes[:1], names_are_unique=True, files=sources)]


def _loose_files(tree: SourceTree, suffixes: tuple[str, ...], reach: Reach) -> Iterator[Module]:
    for file in tree.files:
        suffix = file[file.rfind(".") :]
        if suffix not in suffixes:
            continue
        if suffix in _CONTENT_CHECKS and not _CONTENT_CHECKS[suffix].match(tree.read(file)):
            continue
        language = LANGUAGE_OF_SUFFIX[suffix]
        flags = tree.include_flags(file) if language in CLANG_LANGUAGES else ()
        yield Module(tree.root, file, file, language, flags, reach=reach, tree=tree)


def _from_tables(root: Path, files: list[str], languages: Collection[str]) -> _Input:
    # A corpus holds each file in two splits, so one is read. It has no headers, so its IR is used.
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
        notes[:] = [f"Rows left out as in other languages: {others:,}."] if others else []

    return _Input(root, modules, notes, files=files)


def _from_database(database: Path, folder: Path | None) -> list[_Input]:
    modules, notes = database_modules(database, folder)
    ((main_root, _),) = Counter(module.root for module in modules).most_common(1)
    # The first input names the project. The others keep the database's order, as a link needs.
    inputs = [_Input(main_root, ().__iter__, notes, files=[database.absolute()])]
    for root, neighbours in itertools.groupby(modules, lambda module: module.root):
        run = list(neighbours)
        inputs.append(_Input(root, run.__iter__, files=[module.path for module in run]))
    return inputs
