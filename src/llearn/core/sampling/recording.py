"""Where a run spent its CPU time: the result of sampling a command or of reading perf.data."""

from dataclasses import dataclass
from typing import NamedTuple

from llearn.core.sampling.images import Image
from llearn.core.sampling.perf_file import Integers

KERNEL = "[kernel]"
VDSO = "[vdso]"
ANONYMOUS = "[anonymous]"
"""Code that is in no file, such as a JIT compiler's."""
UNKNOWN = "[unknown]"
FEWEST_SAMPLES = 200
"""With fewer, a share of one half is uncertain by more than 7 points."""


class Frame(NamedTuple):
    """A place in a program's code."""

    image: str
    """A key of `Recording.images`, or a name in brackets such as `KERNEL`.

    A file that has gone or changed since it ran has its base name in brackets.
    """
    address: int
    """The address that the ELF file itself uses, or 0. For a caller, it is the return address."""


@dataclass(frozen=True)
class Recording:
    """The samples of one run."""

    stacks: dict[tuple[Frame, ...], float]
    """The share of each stack, which has its innermost frame first. The shares sum to 1."""
    images: dict[str, Image]
    """The files that could be read and are the ones that ran, by the path that was mapped."""
    samples: int
    """How many samples the shares rest on."""
    event: str
    """What was sampled, such as `cpu-clock` or `cycles`."""
    method: str
    """`perf events`, `ptrace` or `perf record`."""
    command: str
    """The command that ran, if that is known."""
    threads: int
    """How many threads did some of the work."""
    processes: int
    """How many processes did."""
    seconds: float | None
    """The wall time. For perf.data, it is that from the first sample to the last."""
    user_seconds: float | None
    kernel_seconds: float | None
    has_kernel: bool
    """Whether time in the kernel was sampled too."""
    notes: tuple[str, ...]
    """Sentences for the user about what the shares leave out."""
    registers: dict[Frame, Integers]
    """For an x86-64 instruction, a row for each sample: its thread, then %rax to %r15 as encoded.

    perf.data has them only if it was recorded with `--call-graph dwarf`.
    """
