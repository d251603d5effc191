"""The options that several commands share."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from llearn.cli.output import progress_display
from llearn.core import Jobs, UserError
from llearn.core.jobs import ALL_CORES
from llearn.core.project.languages import SOURCE_LANGUAGES
lazy from llearn.core import Project, Toolchain, find_toolchain

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document.")]
Llvm = Annotated[
    Path | None,
    Parameter(help="The LLVM to use. By default LLEARN_LLVM, llearn's own, or the system's."),
]
JobCount = Annotated[
    int | None,
    Parameter(name=["--jobs", "-j"], help="How much to run at once. By default, all cores."),
]
Cpu = Annotated[
    str | None,
    Parameter(help="A CPU's name or a model's file. By default, this machine's CPU."),
]
Cluster = Annotated[str | None, Parameter(help="The address of a Dask scheduler to work on.")]
Seed = Annotated[int, Parameter(help="The seed of every random choice.")]
Input = Annotated[str, Parameter(name="INPUT", allow_leading_hyphen=True)]
MemoryChoice = Literal["distinct", "bhive"]
IndexFile = Annotated[
    Path, Parameter(env_var="LLEARN_INDEX", help="What `llearn backend index` wrote.")
]
Model = Annotated[
    Path | None, Parameter(help="A completion model, in place of the one that ships.")
]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]
OptionalOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]


def jobs_of(count: int | None) -> Jobs:
    """Work on `count` cores, or on all."""
    return ALL_CORES if count is None else Jobs(count)


@contextmanager
def jobs_with_progress(count: int | None, cluster: str | None = None) -> Iterator[Jobs]:
    """Work on `count` cores, on all or on a cluster, and show the progress."""
    with progress_display() as progress:
        yield Jobs(jobs_of(count).count, progress, cluster)


@Parameter(name="*", group="Compiling")
@dataclass(frozen=True)
class Compiling:
    """How to compile a project."""

    flags: Annotated[str, Parameter(allow_leading_hyphen=True)] = ""
    """Flags to add to every file's own, as in --flags='-O2 -DNDEBUG'."""
    timeout: float | None = None
    """The seconds that one compile may take. By default 60 for a loose file, else 600."""
    unconfined: bool = False
    """Let compilers read outside the project. Only for code that you trust."""
    jobs: JobCount = None
    llvm: Llvm = None

    def project(self, *paths: Path, languages: Collection[str] = SOURCE_LANGUAGES) -> Project:
        """Open the project that these options apply to."""
        try:
            flags = shlex.split(self.flags)
        except ValueError as error:
            raise UserError(f"Cannot read --flags: {error}.", "Quote it as for a shell.") from None
        return Project.open(
            *paths,
            flags=flags,
            languages=languages,
            timeout=self.timeout,
            confined=not self.unconfined,
        )

    def projects(self, paths: Sequence[Path], languages: Collection[str]) -> list[Project]:
        """Open each path as a project of its own."""
        if not paths:
            return [self.project()]  # This raises the error for a missing input.
        return [self.project(path, languages=languages) for path in paths]

    def toolchain(self) -> Toolchain:
        """Find the LLVM that these options name."""
        return find_toolchain(self.llvm)


DEFAULT_COMPILING = Compiling()
