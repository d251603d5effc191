"""`llearn-cc` and `llearn-c++`: clang, with the policy that `LLEARN_POLICY` names.

A build runs this for every file, so it imports next to nothing, not even pathlib. The command is
worked out once and cached as words separated by NULs: a checksum of the rest, the state of the
files that it depends on, and then three lists, each after its length. Those are the files' paths,
the command, and the flags with which lld applies the policy.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
import zlib
lazy import contextlib
lazy import subprocess
lazy from pathlib import Path

from llearn.core.store.cache_folder import cache_folder
lazy from llearn.core import UserError, find_toolchain
lazy from llearn.core.llvm.toolchain import own_prefix
lazy from llearn.core.store.files import write_atomically
lazy from llearn.core.text import harmless
lazy from llearn.policy.compile.launch import lld_flags, policy_flags, quietly
lazy from llearn.policy.compile.like import clang_words, find_gcc, gcc_command
lazy from llearn.policy.compile.link_job import USE_LLD, plan_link
lazy from llearn.policy.compile.recording import record_command
lazy from llearn.policy.file import find_policy
lazy from llearn.policy.plugin import SOURCES, load_plugin

_SETTINGS = ("LLEARN_LLVM", "LLEARN_POLICY", "PATH", "HOME", "XDG_DATA_HOME")
_SHIPPED_POLICIES = ("size", "speed")
_STOPS_BEFORE_LINKING = frozenset({"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"})
_MENTIONS_THE_TIME = os.path.join(os.path.dirname(__file__), "policy/compile/no_direct_mode.h")


def cc() -> None:
    """Stand in for `clang`."""
    _become("clang", [])


def cxx() -> None:
    """Stand in for `clang++`."""
    _become("clang++", ["--driver-mode=g++"])


def _become(name: str, mode: list[str]) -> None:
    words = sys.argv[1:]
    try:
        (clang, *flags), flags_for_lld = _command()
        like = os.environ.get("LLEARN_LIKE")
        gcc = find_gcc(like, for_cxx=bool(mode)) if like else None
        if ccache := _calling_ccache():
            imitated = [str(gcc.program), gcc.version] if gcc else []
            flags += _flags_under_ccache(ccache, words, [clang, *flags, *imitated])
        if database := os.environ.get("LLEARN_RECORD"):
            record_command(Path(database), str(gcc.program) if gcc else name, words)
        for_clang = clang_words(gcc, words, for_cxx=bool(mode)) if gcc else words
        if for_clang is None:
            assert gcc
            command = gcc_command(gcc, words)
        else:
            command = [clang, *mode, *_for_the_target(flags, for_clang), *for_clang]
            if _may_link_bitcode(for_clang, has_policy=bool(flags_for_lld)):
                command = _for_a_link(command, flags_for_lld)
        # Python ignores these, and clang would inherit that.
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        os.execv(command[0], command)
    except (OSError, UserError) as error:
        sys.stderr.write(f"llearn: {harmless(str(error))}\n")
        sys.exit(2)


def _for_the_target(flags: list[str], words: list[str]) -> list[str]:
    """Leave out the flags that find this machine's libraries, unless the target is a Linux.

    With them, clang would take a bare-metal GCC's libraries without regard to the CPU.
    """
    pairs = zip(["", *words], words, strict=False)
    targets = [
        word for before, word in pairs if before == "-target" or word.startswith("--target=")
    ]
    if not targets or "linux" in targets[-1]:
        return flags
    return [flag for flag in flags if not flag.startswith(("--sysroot=", "--gcc-"))]


def _may_link_bitcode(words: list[str], *, has_policy: bool) -> bool:
    """Whether it is worth the time to ask clang how it would link."""
    # The word after -Xlinker or the like is for another program, whose -E means another thing.
    own = [w for before, w in zip(["", *words], words, strict=False) if not before.startswith("-X")]
    if not _STOPS_BEFORE_LINKING.isdisjoint(own):
        return False
    return has_policy or any(word.startswith(("-flto", "@")) for word in own)


def _for_a_link(command: list[str], flags_for_lld: list[str]) -> list[str]:
    """Give a command a linker that can do its LTO, and have that linker apply any policy."""

    def stderr_of(words: list[str]) -> str:
        asked = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True)
        return os.fsdecode(asked.stderr)

    (clang, *words), job = plan_link(command, stderr_of)
    if job and job.runs_lld_beside(clang):
        return [clang, *flags_for_lld, *words]
    if job and flags_for_lld and job.links_bitcode():
        sys.stderr.write(
            f"llearn: warning: The policy is not applied at this link, as {job.linker} is not"
            f" the lld beside {clang}. With {USE_LLD} it would be.\n"
        )
    return [clang, *words]


def _calling_ccache() -> str | None:
    try:
        parent = os.readlink(f"/proc/{os.getppid()}/exe")
    except OSError:
        return None
    return parent if os.path.basename(parent) == "ccache" else None


def _flags_under_ccache(ccache: str, words: list[str], command: list[str]) -> list[str]:
    """ccache does not know our variables, so it has to ask us each time, and hear of the policy.

    It asks by running the preprocessor, whose standard error it hashes. It would skip that for a
    file that it knows, unless one of the file's headers mentions the time or cannot be hashed.
    """

    def setting(name: str) -> bytes:
        return subprocess.run([ccache, "--get-config", name], capture_output=True).stdout

    if "-E" in words:
        if os.environ.get("LLEARN_RECORD"):
            sys.exit(1)  # ccache then runs the command as the build gave it, and stores nothing.
        sys.stderr.write(f"{command!a} {_state(command[:1])}\n")
        ignores_time = b"time_macros" in setting("sloppiness")
        return ["-imacros", os.devnull if ignores_time else _MENTIONS_THE_TIME]
    # In its depend mode it never runs the preprocessor, and goes by the dependency file.
    has_dependency_file = any(word.startswith(("-MD", "-MMD", "-Wp,-M")) for word in words)
    if has_dependency_file and setting("depend_mode").strip() == b"true":
        return quietly(("-Xclang", f"-fdepfile-entry={os.devnull}"))
    return []


def _command() -> tuple[list[str], list[str]]:
    """clang with its flags, and the further flags for a link by lld."""
    policy = os.environ.get("LLEARN_POLICY", "")
    if policy and policy not in _SHIPPED_POLICIES:
        policy = os.path.abspath(policy)
    key = ascii([__file__, policy, *map(os.environ.get, _SETTINGS)])
    path = os.path.join(cache_folder(), "command-lists", _checksum(key.encode()))
    return _recall(path, key) or _work_out(policy, key, path)


def _recall(path: str, key: str) -> tuple[list[str], list[str]] | None:
    try:
        with open(path, "rb") as file:
            checksum, _, content = file.read().partition(b"\0")
    except OSError:
        return None
    if checksum != _checksum(content).encode():
        return None
    state, *words = os.fsdecode(content).split("\0")
    lists = []
    while words:
        end = 1 + int(words[0])
        lists.append(words[1:end])
        del words[:end]
    paths, command, flags_for_lld = lists
    return (command, flags_for_lld) if state == key + _state(paths) else None


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def _state(paths: list[str]) -> str:
    found = (os.stat(path) for path in paths if os.path.exists(path))
    return ascii([(each.st_ino, each.st_size, each.st_ctime_ns) for each in found])


def _work_out(policy: str, key: str, cached: str) -> tuple[list[str], list[str]]:
    toolchain = find_toolchain()
    command = [str(toolchain.tool("clang")), *quietly(toolchain.host_flags)]
    watched = [Path(__file__), toolchain.tool("clang"), own_prefix()]
    if policy:
        watched += [Path(policy), find_policy(policy), load_plugin(toolchain).library, *SOURCES]
    paths = list(map(str, watched))
    state = _state(paths)
    flags_for_lld = []
    if policy:
        command += policy_flags(policy, toolchain)
        flags_for_lld = lld_flags(policy, toolchain)
    lists = (word for each in (paths, command, flags_for_lld) for word in (str(len(each)), *each))
    content = os.fsencode("\0".join([key + state, *lists]))
    with contextlib.suppress(OSError):  # With a full disk, the next compile works it out again.
        write_atomically(Path(cached), _checksum(content).encode() + b"\0" + content)
    return command, flags_for_lld
