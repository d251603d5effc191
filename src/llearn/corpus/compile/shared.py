"""A scratch folder that all of a run's compiles on one machine share."""

import functools
import secrets
import shutil
import tempfile
import threading
import weakref
from pathlib import Path


class SharedScratch:
    """Holds precompiled headers and compilers' caches. Each worker of a cluster gets its own."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="llearn-")).resolve()
        self.close = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        self._identity = secrets.token_hex(8)
        self._locks: dict[str, threading.Lock] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return _on_this_worker, (self._identity,)

    def folder(self, name: str) -> Path:
        """The subfolder of this name, which is created if it is missing."""
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def lock(self, name: str) -> threading.Lock:
        """The lock that a thread holds while it fills the subfolder of this name."""
        return self._locks.setdefault(name, threading.Lock())


@functools.lru_cache(maxsize=2)
def _on_this_worker(identity: str) -> SharedScratch:
    return SharedScratch()
