"""Find out from `clang -###` whether a command links, and with which linker.

`llearn-cc` imports this for a link, so it needs nothing else of llearn.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

USE_LLD = "-fuse-ld=lld"
_QUOTED_WORD = re.compile(r'"((?:\\.|[^"\\])*)"', re.S)
_JOB = re.compile(rf"^(?: {_QUOTED_WORD.pattern})+$", re.M | re.S)
# lld's file is also the linker for other formats, which its name selects.
_ELF_LINKER_NAME = re.compile(r"([\w.]+-)*ld\.lld(-\d+)?|ld")
_BITCODE_MAGIC = b"BC\xc0\xde"


class LinkJob(NamedTuple):
    """The linker's command line, as clang would run it."""

    linker: Path
    arguments: list[str]

    @classmethod
    def parse(cls, listing: str) -> LinkJob | None:
        """Read what `clang -###` printed. The result is None if the command does not link."""
        jobs = [job[0] for job in _JOB.finditer(listing)]
        if not jobs:
            return None
        linker, *arguments = (re.sub(r"\\(.)", r"\1", w) for w in _QUOTED_WORD.findall(jobs[-1]))
        if arguments[:1] in (["-cc1"], ["-cc1as"]):
            return None
        return cls(Path(linker), arguments)

    def runs_lld_beside(self, clang: str | Path) -> bool:
        """Whether the linker is the lld of a clang's own LLVM. No other can load the plugin."""
        is_same_file = self.linker.resolve() == Path(clang).with_name("ld.lld").resolve()
        return is_same_file and bool(_ELF_LINKER_NAME.fullmatch(self.linker.name))

    @property
    def lto_plugin(self) -> Path | None:
        """The library with which a linker other than lld is to do LTO."""
        if "-plugin" not in self.arguments[:-1]:
            return None
        return Path(self.arguments[self.arguments.index("-plugin") + 1])

    def links_bitcode(self) -> bool:
        """Whether clang sets the linker up for LTO, or one of the objects is bitcode."""
        if any(word.startswith("-plugin-opt=") for word in self.arguments):
            return True
        return any(_is_bitcode(word) for word in self.arguments if not word.startswith("-"))


def plan_link(
    command: Sequence[str], stderr_of: Callable[[list[str]], str]
) -> tuple[list[str], LinkJob | None]:
    """Give a clang command its link job, and lld if it needs LTO of a linker that cannot do that.

    `stderr_of` runs a command. A linker that the command names is never replaced.
    """
    job = LinkJob.parse(stderr_of([*command, "-###"]))
    if job and job.lto_plugin and not job.lto_plugin.exists():
        # The flag goes first, so that the command's own choice overrides it.
        with_lld = [command[0], USE_LLD, *command[1:]]
        lld_job = LinkJob.parse(stderr_of([*with_lld, "-###"]))
        if lld_job and lld_job.runs_lld_beside(command[0]):
            return with_lld, lld_job
    return list(command), job


def _is_bitcode(file: str) -> bool:
    try:
        if not Path(file).is_file():
            return False
        with Path(file).open("rb") as stream:
            return stream.read(len(_BITCODE_MAGIC)) == _BITCODE_MAGIC
    except OSError:
        return False
