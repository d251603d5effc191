"""Compile functions with numba, and cache the machine code for this user."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import IndexDataCacheFile
from numpy.typing import NDArray

from llearn.core.store.cache import cache_home, is_whole, seal
from llearn.core.store.sources import source_digest

Record = Any
"""One element of a structured array. In a kernel, its fields are attributes."""
Array = NDArray[Any]


class _SealedCacheFile(IndexDataCacheFile):
    """numba trusts its files. This takes a damaged one for a missing one, and so compiles anew."""

    def _load_index(self) -> Any:
        return super()._load_index() if is_whole(Path(self._index_path)) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if is_whole(Path(self._data_path(name))) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[Any]:
        with super()._open_for_write(path) as file:
            yield file
        seal(Path(path))


def kernel[Function: Callable[..., object]](
    function: Function, *, fastmath: bool = False
) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    # numba picks the folder as it wraps a function, so others' use of numba is left alone.
    config: Any = numba.config
    # It only watches a kernel's own file, and ours call into others.
    digests = (source_digest(function.__module__), source_digest(__name__))
    folder = cache_home() / "kernels" / "-".join(digests)
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        wrap = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
        compiled: Any = wrap(function)
        compiled._cache._cache_file.__class__ = _SealedCacheFile
        return cast(Function, compiled)
    finally:
        config.CACHE_DIR = theirs


def step[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call. It allocates nothing, so counts no references."""
    njit: Any = numba.njit  # Its stubs leave these options out.
    compile_step = njit(
        _nrt=False,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(Function, compile_step(function))
