"""Find out which files a shell command writes, by when they were last changed."""

import hashlib
import itertools
import os
import shlex
import stat
import string
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES_WATCHED = 20_000


def stamps_near(command: str, own_folder: Path) -> dict[Path, int | None]:
    """Stamp the files that a command names, and those in its folder, but none of llearn's own."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    # The shell sets PWD itself, and ours may be out of date.
    variables = os.environ | {"PWD": str(Path.cwd())}
    words = (string.Template(word).safe_substitute(variables) for word in lexer)
    texts = (
        text
        for word in words
        for text in (word, word.partition("=")[2], word[2:] if word[:1] == "-" else "")
    )
    paths = dict.fromkeys(Path(os.path.expanduser(text)) for text in (*texts, "."))  # noqa: PTH111
    files = (itertools.islice(_files_in(p, own_folder), _MOST_FILES_WATCHED) for p in paths)
    return {file: stamp_of(file) for file in itertools.chain.from_iterable(files)}


def _files_in(path: Path, own_folder: Path) -> Iterator[Path]:
    yield path
    if path != Path("/"):
        for folder, folders, names in path.walk():
            folders[:] = [name for name in folders if not name.startswith(".")]
            if folder.name == own_folder.name and folder.resolve() == own_folder.resolve():
                folders.clear()
            else:
                yield from (folder / name for name in names)


def stamp_of(file: Path) -> int | None:
    """When a file was last changed, or None if it is no regular file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns if stat.S_ISREG(status.st_mode) else None


def digest_of(file: Path) -> str:
    """A hash of a file, or nothing if it cannot be read."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return ""
