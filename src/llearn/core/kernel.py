"""Compile functions with numba, and cache the machine code for this user."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime.nrt import rtsys
from numpy.typing import NDArray

from llearn.core.store.cache import cache_home, is_whole, seal
from llearn.core.store.sources import source_digest

Record = Any
"""One element of a structured array. In a kernel, its fields are attributes."""
Array = NDArray[Any]


class _SealedCacheFile(IndexDataCacheFile):
    """numba's cache with checksums: a damaged file counts as missing, and is compiled again."""

    def _load_index(self) -> Any:
        return super()._load_index() if is_whole(Path(self._index_path)) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if is_whole(Path(self._data_path(name))) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[Any]:
        with super()._open_for_write(path) as file:
            yield file
        seal(Path(path))


class _QuickCache(FunctionCache):
    """numba's cache, which loads machine code without first importing the whole compiler."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[Function: Callable[..., object]](
    function: Function, *, fastmath: bool = False
) -> Function:
    """Compile a function that Python calls. The compiled code runs without the GIL."""
    # numba reads CACHE_DIR as it wraps a function. Restoring it spares other users of numba.
    config: Any = numba.config
    # numba only notices changes in a kernel's own file, but our kernels call into other files.
    digests = (source_digest(function.__module__), source_digest(__name__))
    folder = cache_home() / "kernels" / "-".join(digests)
    previous_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        wrap = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
        compiled: Any = wrap(function)
        compiled._cache.__class__ = _QuickCache
        compiled._cache._cache_file.__class__ = _SealedCacheFile
        return cast(Function, compiled)
    finally:
        config.CACHE_DIR = previous_folder


def step[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call, and inline it into them.

    Reference counting is off, so the function must not allocate.
    """
    njit: Any = numba.njit  # Its stubs leave these options out.
    compile_step = njit(
        _nrt=False,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(Function, compile_step(function))
