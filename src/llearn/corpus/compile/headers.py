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
    """The text of a file's first system include, of its first two, and so on."""
    if module.language != CXX or any(not flag.startswith(("-O", "-std=")) for flag in module.flags):
        return []
    runs, position = [""], 0
    while (include := _LEADING.match(source, position)) and not runs[-1].endswith(EVERYTHING):
        runs.append(f"{runs[-1]}#include <{include[1]}>\n")
        position = include.end()
    # C's headers are quick to parse.
    return [text for text in runs if re.search(r"<([abd-z]\w*|c(hrono|omplex)|bits/.*)>", text)]


class HeaderCensus:
    """Counts the runs of includes that files start with, to find those worth precompiling."""

    def __init__(self) -> None:
        self._users: Counter[str] = Counter()

    def add(self, runs: list[str]) -> None:
        """Count one file, given its `leading_includes`."""
        if len(self._users) < _MOST_CANDIDATES:
            self._users.update(runs)

    def common(self) -> frozenset[str]:
        """Choose the runs to precompile, greedily by how much parsing each would save."""
        chosen: list[str] = []
        users = {text: count for text, count in self._users.items() if count >= _FEWEST_USERS}
        while users and len(chosen) < _MOST_HEADERS:
            best = max(users, key=lambda text: users[text] * _parsing_cost(text))
            chosen.append(best)
            served = users.pop(best)
            for text in users:
                if best.startswith(text):
                    users[text] -= served
            users = {text: count for text, count in users.items() if count >= _FEWEST_USERS}
        return frozenset(chosen)


def _parsing_cost(text: str) -> int:
    headers = text.count("\n")
    return headers + 20 if EVERYTHING in text else headers


@dataclass(frozen=True)
class Header:
    """A precompiled header."""

    file: Path
    instantiated: frozenset[bytes]
    """The functions that it has instantiated earlier than a plain compile would."""

    def action(self, scratch: Path) -> Action:
        """The flags with which a compile uses this header."""
        flags: tuple[str, ...] = ("-include-pch", str(self.file))
        if self.instantiated:
            flags += _tracing(scratch / "trace")
        return Action("corpus", flags, readable=(self.file.parent,))

    def gave_the_plain_ir(self, scratch: Path) -> bool:
        """Whether the compile in `scratch` made the same IR as it would without this header."""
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
            instantiating = (
                ("-fpch-instantiate-templates", *_tracing(folder / "trace")) if instantiate else ()
            )
            clang = [str(toolchain.tool("clang")), *toolchain.host_flags, *flags, *instantiating]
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
    instantiations = re.findall(rb'"ts":(\d+),[^{}]*' + _EVENT % b"InstantiateFunction", events)
    trace.unlink()
    end = min(map(int, ends), default=0)
    return b"\n".join({name for start, name in instantiations if int(start) >= end})
