"""Make LLVM's decisions in Python, over the channels that a stock LLVM has.

LLVM writes a training log without rewards to the FIFO `BASE.out`, and after each observation it
waits for a raw reply on `BASE.in`. It checks no reply, and waits for ever.
"""

import json
import operator
import os
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from llearn.core import Module, Toolchain, UserError
from llearn.core.llvm.compiler import Action
from llearn.core.process.run import cancel_when, scratch_folder
from llearn.policy.compile.builder import Build, Builder
from llearn.policy.observe.logs.binary import read_header
from llearn.policy.plugin import Advisor, load_plugin

_OPTIONS = {
    "priority": (
        "-regalloc-enable-priority-advisor=release",
        "-regalloc-priority-interactive-channel-base={}",
    ),
    "eviction": ("-regalloc-enable-advisor=release", "-regalloc-evict-interactive-channel-base={}"),
    "inlining": (
        "-enable-ml-inliner=release",
        "-inliner-interactive-include-default",
        "-inliner-interactive-channel-base={}",
    ),
}
_PRIORITY_LIMIT = 2**32 - 128  # From there on, a float32 rounds to 2**32.
_SECONDS_FOR_A_POLICY = 7 * 24 * 3600
_FLOAT, _INTEGER = struct.Struct("f"), struct.Struct("q")


class Observation(NamedTuple):
    """What LLVM shows for one decision. `observation["li_size"]` is a tensor."""

    function: str
    """The function that the decision is for. It is empty for inlining."""
    tensors: np.void

    def __getitem__(self, name: str) -> Any:  # type: ignore[override]
        return self.tensors[name]


class Session:
    """One compile, which waits for a `reply` to each observation that iterating over it gives."""

    def __init__(self, module: Module, advisor: Advisor, toolchain: Toolchain) -> None:
        if advisor not in _OPTIONS:
            raise UserError(f"There is no advisor {advisor}.", f"Name {' or '.join(_OPTIONS)}.")
        module = module.with_default_level()
        if module.level == "-O0":
            raise UserError(f"At -O0, LLVM makes no {advisor} decisions.", "Use -O1 or above.")
        self._advisor, self._stack = advisor, ExitStack()
        self._waiting: Observation | None = None
        builder = Builder(toolchain, load_plugin(toolchain))
        base = self._stack.enter_context(scratch_folder()) / "channel"
        for end in ("in", "out"):
            os.mkfifo(f"{base}.{end}")
        # None of these opens waits. Our own writer keeps reads waiting until the compile is over.
        self._replies = os.open(f"{base}.in", os.O_RDWR)
        self._stack.callback(os.close, self._replies)
        writer = os.open(f"{base}.out", os.O_RDWR)
        self._stream = self._stack.enter_context(base.with_suffix(".out").open("rb"))
        options = [option.format(base) for option in (*_OPTIONS[advisor], "-llearn-lifeline={}.in")]
        flags = tuple(word for option in options for word in ("-mllvm", option))
        action = Action("policy", flags, writable=(base.parent,))
        patient = replace(module, limits=replace(module.limits, seconds=_SECONDS_FOR_A_POLICY))
        cancelled = threading.Event()
        thread = self._stack.enter_context(
            ThreadPoolExecutor(1, "llearn", cancel_when, (cancelled,))
        )
        self._stack.callback(cancelled.set)
        self._build = thread.submit(builder.build, patient, None, action)
        self._build.add_done_callback(lambda _: os.close(writer))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the compile, if it still runs."""
        self._stack.close()

    def __iter__(self) -> Iterator[Observation]:
        header = self._stream.readline()
        layout = read_header(json.loads(header))[0] if header.endswith(b"\n") else np.dtype([])
        function, size = "", layout.itemsize + 1
        while (line := self._stream.readline()).endswith(b"\n"):
            if line.startswith(b'{"context"'):
                function = json.loads(line)["context"]
            elif (
                line.startswith(b'{"observation"')
                and len(values := self._stream.read(size)) == size
            ):
                self._waiting = Observation(function, np.frombuffer(values, layout, 1)[0])
                yield self._waiting
                if self._waiting:
                    raise UserError("An observation got no reply.", "Reply to each in turn.")

    def reply(self, action: Any) -> None:
        """Answer the last observation. What LLVM would crash on or misread is refused."""
        if not self._waiting:
            raise UserError("No observation waits for a reply.", "Reply once to each.")
        try:
            os.write(self._replies, self._encoded(action, self._waiting))
        except (TypeError, ValueError) as error:
            where = f" in {self._waiting.function}" if self._waiting.function else ""
            cause = f"{action!r} is no {self._advisor} decision{where}."
            raise UserError(cause, f"{_REMEDIES[self._advisor]} {error}".strip()) from None
        self._waiting = None

    def result(self) -> Build:
        """The finished compile, once all its observations are answered."""
        build = self._build.result()
        if failure := build.compiled.failure:
            raise UserError(
                f"{failure.path}: {failure.reason}.\n{failure.message}",
                "Check the code and the policy.",
            )
        return build

    def _encoded(self, action: Any, observation: Observation) -> bytes:
        if self._advisor == "priority":
            if isinstance(action, str) or not (action == 0 or 1 <= action < _PRIORITY_LIMIT):
                raise ValueError
            return _FLOAT.pack(action)
        number = operator.index(int(action) if isinstance(action, np.bool_) else action)
        allowed = (
            [0, 1] if self._advisor == "inlining" else np.flatnonzero(observation["mask"]).tolist()
        )
        if number not in allowed:
            raise ValueError(f"Here those are {allowed}.")
        return _INTEGER.pack(number)


_REMEDIES = {
    "priority": "Give 0, or a number from 1 to below 2**32. LLVM drops any fraction.",
    "eviction": "Give the index of a slot whose mask is set.",
    "inlining": "Give false or true.",
}


def drive(
    module: Module, advisor: Advisor, policy: Callable[[Observation], Any], toolchain: Toolchain
) -> Build:
    """Compile a module with any callable as the policy. The result has its object and scores."""
    with Session(module, advisor, toolchain) as session:
        for observation in session:
            session.reply(policy(observation))
        return session.result()
