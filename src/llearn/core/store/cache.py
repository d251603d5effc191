"""Cache files that are slow to make, with a checksum so that a damaged one is made again."""

import zlib
from collections.abc import Callable
from pathlib import Path

from llearn.core.store.cache_folder import cache_folder
from llearn.core.store.files import locked, replacing, write_atomically


def cache_home() -> Path:
    """llearn's folder in the user's cache. Everything in it can be made again."""
    return Path(cache_folder())


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    """Return `path`, after having `make` build that file if it is missing or damaged.

    `make` writes to the temporary path that it is given.
    """
    if not is_whole(path):
        # Each file has its own lock, so only processes that need this one wait for it.
        with locked(path.with_name(f"{path.name}.lock")):
            if not is_whole(path):
                with replacing(path) as partial:
                    make(partial)
                seal(path)
    return path


def is_whole(path: Path) -> bool:
    """Whether a file exists and still matches the checksum that `seal` recorded."""
    try:
        return _checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


def seal(path: Path) -> None:
    """Record a file's checksum."""
    write_atomically(_checksum_file(path), _checksum(path))


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def _checksum(path: Path) -> bytes:
    return f"{path.stat().st_mode:o} {zlib.crc32(path.read_bytes()):08x}".encode()
