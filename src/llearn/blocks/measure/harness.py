"""Build the timing harness, harness.c, and run programs in it.

`PROGRAM` and `RESULT` here must match the structures `Program` and `Result` there.
"""

import hashlib
import os
import platform
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from llearn.core import Toolchain, UserError
from llearn.core.kernel import Array
from llearn.core.process.run import run
from llearn.core.store.cache import cache_home, cached

ROUNDS = 48
SHORT_CHAIN_CYCLES = 64
CLOCK_CYCLES = 768
"""The cycles by which the long chain is longer than the short one. This turns ticks into cycles."""
WIDE_CANARY_INSTRUCTIONS = 24 * 129
TIGHT_CANARY_ITERATIONS = 1500


class Run(IntEnum):
    """What the harness times in each round.

    The chains are dependent one-cycle instructions. The canaries slow down when another thread
    shares the core: the wide one fills its issue width, and the tight one takes a branch in every
    cycle. SHORT and LONG run the block.
    """

    SHORT_CHAIN = 0
    LONG_CHAIN = 1
    WIDE_CANARY = 2
    TIGHT_CANARY = 3
    SHORT = 4
    LONG = 5


class Exit(IntEnum):
    """The exit statuses of the child process in which a program runs."""

    DONE = 0
    NOT_CONFINED = 1
    TOO_MANY_PAGES = 2
    BAD_ADDRESS = 3
    PROTECTED = 4


PROGRAM = "<32Q10I"
RESULT = np.dtype([("status", "<u4"), ("rounds", "<u4"), ("ticks", "<u4", (ROUNDS, len(Run)))])
REASONS: dict[int, str] = {
    Exit.TOO_MANY_PAGES: "it touches too many pages to stay in the cache",
    Exit.BAD_ADDRESS: "it touches an address near zero, or one of the kernel's",
    Exit.PROTECTED: "protection fault: a privileged instruction, or a misaligned or wild address",
    -signal.SIGSYS: "it makes a system call",
    -signal.SIGKILL: "it did not end within the time limit",
    -signal.SIGILL: "illegal instruction on this CPU",
    -signal.SIGFPE: "division by zero, or a quotient that overflows",
    -signal.SIGTRAP: "it hits a breakpoint",
    -signal.SIGBUS: "bus error: a wild stack address, or a misaligned one",
}
_SOURCE = Path(__file__).with_name("harness.c")


def require_x86() -> None:
    """Stop unless this machine can run blocks."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UserError(
            f"Measuring needs Linux on x86-64, and this is {platform.machine()}.",
            "Measure on the machine that you want figures for. `predict` works anywhere.",
        )


@dataclass(frozen=True)
class Harness:
    """The harness's executable."""

    path: Path

    @classmethod
    def build(cls, toolchain: Toolchain) -> Harness:
        """Get the harness from the cache, building it first if it is not there."""
        require_x86()
        path = cache_home() / "harnesses" / hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:16]
        # The child moves its thread pointer, through which a stack protector reads its guard.
        flags = ["-O2", "-fPIE", "-pie", "-fno-stack-protector", *toolchain.linking_flags]
        return cls(cached(path, lambda new: toolchain.ask("clang", *flags, _SOURCE, "-o", new)))

    def run(self, programs: Sequence[bytes], quiet_cycles: Array) -> tuple[list[int], Array]:
        """Run programs. Give each one's `Exit` or minus its fatal signal, and its `RESULT`.

        After a round whose canaries took more than `quiet_cycles`, the next waits for quiet.
        """
        finished = run(
            [self.path, *(str(round(cycles)) for cycles in quiet_cycles)], stdin=b"".join(programs)
        )
        results = np.frombuffer(finished.stdout if finished.ok else b"", RESULT)
        endings = [os.waitstatus_to_exitcode(status) for status in results["status"].tolist()]
        if not finished.ok or Exit.NOT_CONFINED in endings:
            raise UserError(
                f"This system does not let blocks run in confinement. {finished.stderr}".strip(),
                "Use Linux 4.17 or later with seccomp, and no emulator.",
            )
        return endings, results
