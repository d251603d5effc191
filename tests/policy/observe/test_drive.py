import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from llearn.core import Project, UserError
from llearn.policy import Policy, drive, read_log, trace_project, write_log

ADVISORS = ["priority", "eviction", "inlining"]
DEFAULTS = {
    "priority": lambda seen: seen["li_size"],
    "eviction": lambda seen: np.flatnonzero(seen["mask"])[-1],
    "inlining": lambda seen: seen["inlining_default"],
}


@pytest.fixture
def source(small, tangled):
    (small / "library.c").write_text(
        (small / "library.c").read_text() + (tangled / "tangle.c").read_text()
    )
    return small / "library.c"


def compilers_of(source):
    def folder(process):
        try:
            return (process / "cwd").readlink()
        except OSError:
            return None

    return [int(p.name) for p in Path("/proc").glob("[0-9]*") if folder(p) == source.parent]


@pytest.mark.parametrize("advisor", ADVISORS)
def test_a_trace_has_the_stock_channels_features_and_changes_nothing(
    source, each_toolchain, tmp_path, advisor
):
    project, seen = Project.open(source), []
    trace_project(project, tmp_path / "out", each_toolchain, advisor=advisor, keep_objects=True)
    log = read_log(tmp_path / "out/library.c.log")
    clang = [each_toolchain.tool("clang"), *each_toolchain.host_flags, "-O2", "-c", "library.c"]
    subprocess.run(clang, cwd=source.parent, check=True)
    assert (tmp_path / "out/library.c.o").read_bytes() == source.with_suffix(".o").read_bytes()
    assert all(function.reward > 0 for function in log.functions)

    def policy(observation):
        seen.append(observation)
        return DEFAULTS[advisor](observation)

    assert drive(project.modules[0], advisor, policy, each_toolchain).output.startswith(b"\x7fELF")
    first = log.functions[0].decisions()[0]
    assert all(first[name] == seen[0][name].tolist() for name in seen[0].tensors.dtype.names)


@pytest.mark.parametrize("advisor", ADVISORS)
def test_a_log_goes_through_every_form_and_back(source, toolchain, tmp_path, advisor):
    trace_project(Project.open(source), tmp_path / "out", toolchain, advisor=advisor)
    first = path = tmp_path / "out/library.c.log"
    for suffix in (".txt", ".pbtxt", ".parquet", ".log"):
        write_log(read_log(path), path := tmp_path / f"copy{suffix}")
    assert path.read_bytes() == first.read_bytes()
    assert (tmp_path / "copy.txt").read_text().startswith("context: ")


@pytest.mark.slow
def test_a_policy_and_an_mlgo_corpus_can_be_traced_and_plotted(llearn, source, tmp_path):
    llearn("corpus", "build", source, "-o", tmp_path / "corpus")
    llearn("corpus", "export", tmp_path / "corpus", "--as=mlgo", "-o", tmp_path / "mlgo")
    trace = ("policy", "trace", tmp_path / "mlgo", "--advisor=inlining", "--json", "-o")
    assert json.loads(llearn(*trace, tmp_path / "a").stdout)["decisions"] > 20
    Policy("speed", "22.1.0", [{"allocate": {"*": {"eviction": [-1]}}}]).save(tmp_path / "contrary")
    llearn(
        "policy",
        "trace",
        source,
        "--policy",
        tmp_path / "contrary",
        "--advisor=eviction",
        "-o",
        tmp_path / "b",
    )
    log = read_log(tmp_path / "b/library.c.log")
    assert (log.column("default_index") != log.column("index_to_evict")).any()
    llearn("policy", "show", tmp_path / "b/library.c.log", "-o", tmp_path / "page.html")
    assert "<svg" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("advisor", "action"),
    [
        *(("priority", a) for a in (np.nan, -1, 0.5, 2**32, "1", None)),
        ("eviction", 31),
        ("eviction", 1.5),
        ("inlining", 2),
    ],
)
def test_an_invalid_action_is_refused(source, toolchain, advisor, action):
    with pytest.raises(UserError, match=f"no {advisor} decision"):
        drive(Project.open(source).modules[0], advisor, lambda _: action, toolchain)
    assert not compilers_of(source)


def test_exceptions_crashes_and_o0_end_cleanly(source, toolchain):
    (module,) = Project.open(source)

    def crash(_):
        for process in compilers_of(source):
            os.kill(process, signal.SIGKILL)
        return 1

    with pytest.raises(ZeroDivisionError):
        drive(module, "priority", lambda _: 1 / 0, toolchain)
    with pytest.raises(UserError, match="compiler crash"):
        drive(module, "priority", crash, toolchain)
    with pytest.raises(UserError, match="-O0"):
        drive(module.at_level("-O0"), "priority", crash, toolchain)
    assert not compilers_of(source)


def test_the_compiler_does_not_outlive_a_killed_driver(source):
    script = f"""
import os
from llearn.core import Project, find_toolchain
from llearn.policy import drive
drive(Project.open({str(source)!r}).modules[0], "priority", lambda _: os.kill(os.getpid(), 9), find_toolchain())"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    deadline = time.monotonic() + 20
    while compilers_of(source) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not compilers_of(source)


@pytest.mark.parametrize("advisor", ADVISORS)
def test_the_environments_pass_gymnasiums_checker(source, toolchain, advisor):
    checker = pytest.importorskip("gymnasium.utils.env_checker")
    from llearn.policy.environment import CompilerEnv

    with CompilerEnv(Project.open(source), advisor, toolchain) as env:
        checker.check_env(env, skip_render_check=True)
        env.reset(seed=0)
        env.action_space.seed(0)
        done = False
        while not done:
            _, reward, done, _, _ = env.step(env.action_space.sample())
    assert reward < 0
    assert not compilers_of(source)
