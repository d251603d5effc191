"""Keep this machine's paths, and so the user's name, out of a data set."""

import re
from pathlib import Path

from llearn.core.store.files import printable


def home_folders() -> list[Path]:
    """The home folder and, if a link leads to it, its real path, which flags are resolved to."""
    return list(dict.fromkeys((Path.home(), Path.home().resolve())))


class Redactor:
    """Rewrites the project's root as `.`, the toolchain as `/llvm` and the home folder as `~`."""

    def __init__(self, root: Path, toolchain_prefix: Path) -> None:
        folders = dict.fromkeys(home_folders(), "~") | {toolchain_prefix: "/llvm", root: "."}
        self._names = {
            str(folder): name
            for folder, name in folders.items()
            if str(folder) not in ("/", "/usr")
        }
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        # A path starts a word, or follows an option such as -I.
        start = r"(?<![\w./-])(-[A-Za-z-]+)?"
        self._pattern = re.compile(rf"{start}({longest_first or '(?!)'})(?![\w.-])")

    def __call__(self, text: str) -> str:
        """Redact a text."""
        text = self._pattern.sub(lambda match: (match[1] or "") + self._names[match[2]], text)
        return printable(text)

    def restore(self, path: str) -> str:
        """Undo the redaction of a path in the toolchain or the home folder."""
        for folder, name in self._names.items():
            if name != "." and path.startswith(f"{name}/"):
                return folder + path.removeprefix(name)
        return path

    def leaks(self, ir: str, source: str) -> bool:
        """Whether IR holds one of the local folders, though its source does not name it."""
        return any(f'"{folder}/' in ir and folder not in source for folder in self._names)

    def definition(self, flag: str) -> str:
        """Redact a `-D` flag before it is compiled, since its value becomes part of the IR."""
        return self(flag) if flag.startswith("-D") else flag
