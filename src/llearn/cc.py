"""`llearn-cc` and `llearn-c++`: clang, with the policy that `LLEARN_POLICY` names.

A build runs this for every file, so it imports next to nothing, not even pathlib. The command is
worked out once and cached as words separated by NULs: the state of the files that it depends on,
their number, their paths, and then the command.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
import zlib

_SETTINGS = ("LLEARN_LLVM", "LLEARN_POLICY", "PATH", "HOME", "XDG_DATA_HOME")
_SOURCES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX")
_BEFORE_A_FILE = ("-o", "-MF", "-MT", "-MQ", "-include", "-imacros")
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "-###"}


def cc() -> None:
    """Stand in for `clang`."""
    _become("clang", [])


def cxx() -> None:
    """Stand in for `clang++`."""
    _become("clang++", ["--driver-mode=g++"])


def _become(name: str, mode: list[str]) -> None:
    try:
        clang, *flags = _command()
        if database := os.environ.get("LLEARN_RECORD"):
            _record(database, name, sys.argv[1:])
        # Python ignores these, and clang would inherit that.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        os.execv(clang, [clang, *mode, *flags, *sys.argv[1:]])
    except OSError as error:
        _stop(f"{error}.")


def _stop(message: str) -> None:
    sys.stderr.write(f"llearn: {message}\n")
    sys.exit(2)


def _command() -> list[str]:
    policy = os.environ.get("LLEARN_POLICY", "")
    key = ascii(
        [
            __file__,
            policy and os.path.abspath(policy) * (os.sep in policy or "." in policy),
            *map(os.environ.get, _SETTINGS),
        ]
    )
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = os.path.join(home, "llearn", "commands", f"{zlib.crc32(key.encode()):08x}")
    if os.path.exists(path):
        with open(path, "rb") as file:
            state, count, *words = os.fsdecode(file.read()).split("\0")
        if state == key + _state(words[: int(count)]):
            return words[int(count) :]
    return _work_out(policy, key, path)


def _state(paths: list[str]) -> str:
    found = (os.stat(path) for path in paths if os.path.exists(path))
    return ascii([(each.st_ino, each.st_size, each.st_mtime_ns) for each in found])


def _work_out(policy: str, key: str, cached: str) -> list[str]:
    from pathlib import Path

    from llearn.core import UserError, find_toolchain
    from llearn.core.storage import write_atomically
    from llearn.core.toolchain import own_prefix
    from llearn.policy.file import find_policy
    from llearn.policy.launch import policy_flags, quietly
    from llearn.policy.plugin import SOURCES, load_plugin

    try:
        toolchain = find_toolchain()
        command = [str(toolchain.tool("clang")), *quietly(toolchain.host_flags)]
        watched = [Path(__file__), toolchain.tool("clang"), own_prefix()]
        if policy:
            command += policy_flags(policy, toolchain)
            watched += [find_policy(policy), load_plugin(toolchain).library, *SOURCES]
    except UserError as error:
        _stop(str(error))
    paths = list(map(str, watched))
    words = [key + _state(paths), str(len(paths)), *paths, *command]
    write_atomically(Path(cached), os.fsencode("\0".join(words)))
    return command


def _record(database: str, compiler: str, words: list[str]) -> None:
    """Add this compile to a compilation database, in place of any that made the same output."""
    import fcntl
    import json

    before = ["", *words]
    sources = [
        w
        for w, b in zip(words, before, strict=False)
        if w.endswith(_SOURCES) and b not in _BEFORE_A_FILE
    ]
    sources = [source for source in sources if not source.startswith("-") and not _is_probe(source)]
    if not sources or not _MAKES_NO_CODE.isdisjoint(words):
        return
    output = next((word for word, b in zip(words, before, strict=False) if b == "-o"), "")
    # The lock ends with the descriptor, which `exec` closes.
    fcntl.flock(os.open(os.path.dirname(database) or ".", os.O_RDONLY), fcntl.LOCK_EX)
    try:
        entries = {}
        if os.path.exists(database) and os.path.getsize(database):
            with open(database, "rb") as file:
                entries = {(e["directory"], e["file"], e.get("output")): e for e in json.load(file)}
    except ValueError, KeyError, TypeError:
        _stop(f"{database} is not a compilation database. Give LLEARN_RECORD another file.")
    for source in sources:
        arguments = [compiler, *(word for word in words if word == source or word not in sources)]
        entry = {"directory": os.getcwd(), "file": source, "output": output, "arguments": arguments}
        entries[os.getcwd(), source, output] = entry
    with open(f"{database}.partial", "w") as partial:
        partial.write(
            "[\n" + ",\n".join(json.dumps(entries[k]) for k in sorted(entries, key=str)) + "\n]\n"
        )
    os.replace(f"{database}.partial", database)


def _is_probe(source: str) -> bool:
    path = os.path.abspath(source)
    is_cmakes = "/CMakeFiles/CMake" in os.getcwd() or "/CompilerId" in path or "CompilerABI" in path
    return is_cmakes or os.path.basename(path).startswith("conftest.") or not os.path.exists(path)
