"""Install compilers from conda-forge for the user, without root."""

import shutil
from collections.abc import Sequence
from pathlib import Path
lazy import asyncio

lazy import rattler

from llearn.core.errors import UserError
from llearn.core.llvm.toolchain import (
    INSTALLED_MARKER,
    LLVM_MAJOR,
    Toolchain,
    find_toolchain,
    own_prefix,
)
from llearn.core.store.cache import cache_home
from llearn.core.store.files import locked

_LLVM_PACKAGES = ("clang", "clangxx", "llvm-tools", "llvmdev", "lld")


def install_llvm(*, show_progress: bool = False) -> Toolchain:
    """Install LLVM under `XDG_DATA_HOME`, unless it is there already."""
    specs = [f"{package} {LLVM_MAJOR}.*" for package in _LLVM_PACKAGES]
    install_packages(specs, own_prefix(), show_progress=show_progress)
    return find_toolchain(own_prefix())


def install_packages(specs: Sequence[str], prefix: Path, *, show_progress: bool = False) -> None:
    """Install conda-forge packages into a prefix of their own.

    Packages record their prefix, so it cannot be built elsewhere and renamed. Instead, a marker
    file says that the installation is complete.
    """
    with locked(prefix.parent):
        if (prefix / INSTALLED_MARKER).exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            asyncio.run(_solve_and_install(specs, prefix, show_progress))
        except Exception as error:  # py-rattler's exceptions share no other base.
            raise UserError(
                f"Could not install {', '.join(specs)} from conda-forge: {error}.",
                "Check the network and that 2 GB of disk are free, then run `llearn setup` again.",
            ) from error
        (prefix / INSTALLED_MARKER).touch()


async def _solve_and_install(specs: Sequence[str], prefix: Path, show_progress: bool) -> None:
    cache = cache_home() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache / "packages", show_progress=show_progress)
