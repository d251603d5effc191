"""Find an LLVM 22, and make conda-forge's clang behave as the system's would."""

import functools
import hashlib
import os
import platform
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.process.confine import installed_parts
from llearn.core.process.run import Argument, run
from llearn.core.store.files import data_home, printable

LLVM_MAJOR = 22
HOW_TO_GET_LLVM = (
    f"Run `llearn setup` to install LLVM {LLVM_MAJOR} for this user, "
    "or name one with --llvm or LLEARN_LLVM."
)
INSTALLED_MARKER = ".installed"
_CLANG_NAMES = (f"clang-{LLVM_MAJOR}", "clang")


@dataclass(frozen=True)
class Toolchain:
    """One installation of LLVM."""

    prefix: Path
    """The folder that holds `bin` and `include`."""
    version: str
    fingerprint: str
    """A digest of clang's version and host flags, for cache keys."""
    host_flags: tuple[str, ...] = ()
    """What clang needs to compile a user's code for this machine."""
    plugin_flags: tuple[str, ...] = ()
    """What clang needs to compile code that this LLVM loads."""

    @functools.cached_property
    def folders(self) -> tuple[Path, ...]:
        """The folders that LLVM's programs need to read and execute."""
        return (*installed_parts(self.prefix), self.prefix / "bin")

    @property
    def linking_flags(self) -> tuple[str, ...]:
        """What clang needs to build a native part of llearn, with LLVM's linker if it is there."""
        linker = self.prefix / "bin/ld.lld"
        if linker.exists():
            return (*self.plugin_flags, f"--ld-path={linker}")
        return self.plugin_flags

    def tool(self, name: str) -> Path:
        """Locate one of LLVM's programs."""
        path = self.prefix / "bin" / name
        if not path.is_file():
            raise UserError(
                f"The LLVM in {self.prefix} has no {name}.",
                f"Install its tools (on Debian, llvm-{LLVM_MAJOR}), or run `llearn setup`.",
            )
        return path

    def ask(self, name: str, *arguments: Argument, stdin: str = "") -> str:
        """Run one of LLVM's tools and return its output. A failure raises a `UserError`."""
        finished = run([self.tool(name), *arguments], stdin=stdin.encode())
        if not finished.ok:
            raise UserError(
                f"{self.tool(name)} failed: {finished.stderr.strip()[-1000:]}",
                "Check this LLVM with `llearn doctor`.",
            )
        return finished.stdout.decode(errors="backslashreplace")

    def has_rtti(self) -> bool:
        """Whether LLVM was built with C++ RTTI. A plugin must be built the same way."""
        return self.ask("llvm-config", "--has-rtti").strip() == "YES"

    def demangle(self, symbols: list[str], *, short: bool = False) -> dict[str, str]:
        """Map symbols, or lines of text that hold some, to how the source spells them.

        A `short` name has no parameters, and an ellipsis for its template arguments.
        """
        lines = printable("".join(f"{symbol.replace('\n', ' ')}\n" for symbol in symbols))
        names = self.ask("llvm-cxxfilt", *(["--no-params"] if short else []), stdin=lines)
        return dict(zip(symbols, (_shortened(names) if short else names).split("\n"), strict=False))


def _shortened(names: str) -> str:
    names = re.sub(r"\(anonymous namespace\)::|::h[0-9a-f]{16}\b", "", names)  # Rust's hash too.
    count = 1
    while count:  # The innermost arguments go first.
        names, count = re.subn(r"(?<=\w)(?<!operator)<[^<>\n]*>", "\0", names)
    return names.replace("\0", "<…>")


def own_prefix() -> Path:
    """Where `llearn setup` puts LLVM."""
    return data_home() / f"llvm-{LLVM_MAJOR}"


def find_toolchain(llvm: str | Path | None = None) -> Toolchain:
    """Find LLVM: the one named here or by `LLEARN_LLVM`, else llearn's own, else the system's.

    A name may be an installation's prefix, its `bin` folder or its clang.
    """
    named = llvm or os.environ.get("LLEARN_LLVM")
    refusals = []
    for clang in _clangs_at(Path(named).expanduser()) if named else _installed_clangs():
        try:
            return _describe(clang.resolve())
        except UserError as refusal:
            refusals.append(refusal.cause)
    if named:
        raise UserError(
            refusals[0] if refusals else f"There is no clang in {named}.",
            f"Name an LLVM {LLVM_MAJOR}, or drop --llvm and LLEARN_LLVM and run `llearn setup`.",
        )
    raise UserError(refusals[0] if refusals else "No LLVM was found.", HOW_TO_GET_LLVM)


def _clangs_at(place: Path) -> Iterator[Path]:
    paths = [folder / name for folder in (place / "bin", place) for name in _CLANG_NAMES]
    return (path for path in [*paths, place] if path.is_file())


def _installed_clangs() -> Iterator[Path]:
    if (own_prefix() / INSTALLED_MARKER).exists():
        yield from _clangs_at(own_prefix())
    yield from (Path(path) for name in _CLANG_NAMES if (path := shutil.which(name)))


def _describe(clang: Path) -> Toolchain:
    try:
        banner = run([clang, "--version"]).stdout.decode(errors="replace")
    except OSError as error:
        raise UserError(f"{clang} does not run: {error.strerror}.", HOW_TO_GET_LLVM) from None
    version = re.search(r"clang version ((\d+)[\d.]*)", banner)
    if not version:
        raise UserError(f"{clang} is not a working clang.", HOW_TO_GET_LLVM)
    if int(version[2]) != LLVM_MAJOR:
        cause = f"{clang} is LLVM {version[1]}, and llearn needs LLVM {LLVM_MAJOR}."
        raise UserError(cause, HOW_TO_GET_LLVM)
    # Debian's clang says where it lives, also when it is reached through ccache or a script.
    home = re.search(r"^InstalledDir: (.+)$", banner, re.MULTILINE)
    prefix = (Path(home[1]) / "clang" if home else clang).resolve().parent.parent
    host_flags, plugin_flags = _conda_flags(prefix) if "-conda-linux" in banner else ((), ())
    fingerprint = hashlib.sha256(repr((banner, host_flags)).encode()).hexdigest()[:16]
    return Toolchain(prefix, version[1], fingerprint, host_flags, plugin_flags)


def _conda_flags(prefix: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Undo conda-forge's defaults: its own triple and headers, and its path in the output."""
    machine = platform.machine()
    triple = f"{machine}-{'pc' if machine == 'x86_64' else 'unknown'}-linux-gnu"
    own_sysroot = f"--sysroot={prefix}/{machine}-conda-linux-gnu/sysroot"
    if Path("/usr/include/stdio.h").exists() and any(Path("/usr/include").glob("c++/*/vector")):
        headers = ["--sysroot=/", "--gcc-toolchain=/usr"]
    else:
        own_gcc = max(prefix.glob("lib/gcc/*-conda-linux-gnu/*"))
        headers = [own_sysroot, f"--gcc-install-dir={own_gcc}"]
    host = (f"--target={triple}", *headers, f"-ffile-prefix-map={prefix}=/llvm")
    return ("--no-default-config", *host), ("--no-default-config", own_sysroot)
