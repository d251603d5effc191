"""Keep this machine's paths, and so the user's name, out of a data set."""

import re
from pathlib import Path

from llearn.core.store.files import printable


class Redactor:
    """Rewrites the project's root as `.`, the toolchain as `/llvm` and the home folder as `~`."""

    def __init__(self, root: Path, toolchain_prefix: Path) -> None:
        places = {Path.home(): "~", toolchain_prefix: "/llvm", root: "."}
        self._names = {
            str(place): name for place, name in places.items() if str(place) not in ("/", "/usr")
        }
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        # A path starts a word, or follows an option such as -I.
        start = r"(?<![\w./-])(-[A-Za-z-]+)?"
        self._pattern = re.compile(rf"{start}({longest_first or '(?!)'})(?![\w.-])")

    def __call__(self, text: str) -> str:
        """Redact a text."""
        text = self._pattern.sub(lambda found: (found[1] or "") + self._names[found[2]], text)
        return printable(text)

    def restore(self, path: str) -> str:
        """Undo the redaction of a path in the toolchain or the home folder."""
        for place, name in self._names.items():
            if name != "." and path.startswith(f"{name}/"):
                return place + path.removeprefix(name)
        return path

    def leaks(self, ir: str, source: str) -> bool:
        """Whether IR holds one of those folders, other than because its source names it."""
        return any(f'"{place}/' in ir and place not in source for place in self._names)

    def definition(self, flag: str) -> str:
        """Redact a macro before it is compiled, since its value becomes part of the IR."""
        return self(flag) if flag.startswith("-D") else flag
