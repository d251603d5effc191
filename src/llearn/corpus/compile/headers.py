"""Precompile the standard headers that many C++ files start with, without changing their IR.

A precompiled header saves parsing. With `-fpch-instantiate-templates` it also saves instantiating
the templates that the library's own inline functions use, which is most of what is left. But those
functions then have their bodies earlier, so clang emits them in another order, and the optimiser
numbers and inlines differently. That only touches a file that uses one of them, usually through
std::string. clang's time trace names both sets, so such a file gets the ordinary header.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from llearn.core import Module
from llearn.core.llvm.compiler import Action
from llearn.core.process.confine import Access
from llearn.core.process.run import run
from llearn.core.project.languages import CXX
from llearn.corpus.compile.language import Task

EVERYTHING = "#include <bits/stdc++.h>\n"
_LEADING = re.compile(r"(?:\s|//[^\n\\]*\n|/\*.*?\*/)*+#[ \t]*include[ \t]*<([\w./+]+)>", re.S)
_FEWEST_USERS = 3
_MOST_HEADERS = 12
_MOST_CANDIDATES = 100_000
_EVENT = rb'"name":"%s","args":\{"detail":"((?:[^"\\]|\\.)*)"'


def leading_includes(module: Module, source: str) -> list[str]:
    """Each run of system includes with which a file starts, from the shortest to the longest."""
    if module.language != CXX or any(not flag.startswith(("-O", "-std=")) for flag in module.flags):
        return []
    runs, position = [""], 0
    while (found := _LEADING.match(source, position)) and not runs[-1].endswith(EVERYTHING):
        runs.append(f"{runs[-1]}#include <{found[1]}>\n")
        position = found.end()
    # C's headers are quick to parse.
    return [text for text in runs if re.search(r"<([abd-z]\w*|c(hrono|omplex)|bits/.*)>", text)]


class HeaderCensus:
    """Counts the runs of includes that files start with, to find those worth precompiling."""

    def __init__(self) -> None:
        self._users: Counter[str] = Counter()

    def add(self, runs: list[str]) -> None:
        """Count one file."""
        if len(self._users) < _MOST_CANDIDATES:
            self._users.update(runs)

    def common(self) -> frozenset[str]:
        """Choose, each time, the run whose files have the most to gain."""
        chosen: list[str] = []
        users = {text: count for text, count in self._users.items() if count >= _FEWEST_USERS}
        while users and len(chosen) < _MOST_HEADERS:
            chosen.append(best := max(users, key=lambda text: users[text] * _weight(text)))
            served = users.pop(best)
            users = {t: n - served * best.startswith(t) for t, n in users.items()}
            users = {text: count for text, count in users.items() if count >= _FEWEST_USERS}
        return frozenset(chosen)


def _weight(text: str) -> int:
    return text.count("\n") + 20 * (EVERYTHING in text)


@dataclass(frozen=True)
class Header:
    """A precompiled header."""

    file: Path
    instantiated: frozenset[bytes]
    """The functions whose bodies it holds earlier than a plain compile would."""

    def action(self, scratch: Path) -> Action:
        """What makes a compile use it."""
        flags = (
            "-include-pch",
            str(self.file),
            *_tracing(scratch / "trace") * bool(self.instantiated),
        )
        return Action("corpus", flags, readable=(self.file.parent,))

    def left_no_mark(self, scratch: Path) -> bool:
        """Whether the compile that used it made the IR that a plain one would."""
        if not self.instantiated:
            return True
        generated = re.findall(_EVENT % b"CodeGen Function", (scratch / "trace").read_bytes())
        return self.instantiated.isdisjoint(generated)


def precompiled(text: str, flags: list[str], instantiate: bool, task: Task) -> Header | None:
    """Get a header for these flags, building it if no thread has. None if it does not compile."""
    toolchain, shared = task.toolchain, task.shared
    name = hashlib.sha256(repr((text, flags, instantiate)).encode()).hexdigest()[:16]
    with shared.lock(name):
        folder = shared.folder(name)
        if not (folder / "header.h").exists():
            (folder / "header.h").write_text(text)
            more = ("-fpch-instantiate-templates", *_tracing(folder / "trace")) * instantiate
            clang = [str(toolchain.tool("clang")), *toolchain.host_flags, *flags, *more]
            arguments = ["-w", "-xc++-header", f"{folder}/header.h", "-o", f"{folder}/header.pch"]
            access = Access(execute=toolchain.folders, write=(folder,))
            if run([*clang, *arguments], access=access, limits=task.module.limits).ok:
                (folder / "names").write_bytes(
                    _instantiated(folder / "trace") if instantiate else b""
                )
        if not (folder / "names").exists():
            return None
        return Header(
            folder / "header.pch", frozenset((folder / "names").read_bytes().splitlines())
        )


def _tracing(file: Path) -> tuple[str, ...]:
    return f"-ftime-trace={file}", "-ftime-trace-granularity=0"


def _instantiated(trace: Path) -> bytes:
    """The functions instantiated at the end of the header, and not as it was parsed."""
    events = trace.read_bytes()
    ends = re.findall(rb'"ts":(\d+),[^{}]*"name":"PerformPendingInstantiations"', events)
    found = re.findall(rb'"ts":(\d+),[^{}]*' + _EVENT % b"InstantiateFunction", events)
    trace.unlink()
    end = min(map(int, ends), default=0)
    return b"\n".join({name for start, name in found if int(start) >= end})
