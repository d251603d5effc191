"""Sampling real programs, with perf events and with ptrace."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from llearn.core import UserError
from llearn.core.sampling import sampler
from llearn.core.sampling.perf_data import read_samples
from llearn.core.sampling.recording import KERNEL
from llearn.core.sampling.sampler import build_sampler, sample_command

SAMPLE = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); from llearn.core import find_toolchain; from llearn.core.sampling.sampler import sample_command; sample_command(sys.argv[1], find_toolchain())"


@pytest.fixture
def sample(toolchain):
    return lambda command: sample_command(command, toolchain)


@pytest.fixture
def refuse(build, toolchain, tmp_path, monkeypatch):
    """Have the real sampler start under a seccomp filter, which a test cannot lift from itself."""

    def refuse(*flags):
        script = tmp_path / "confined"
        script.write_text(
            f'#!/bin/sh\nexec {build("refuse.c", *flags)} {build_sampler(toolchain)} "$@"'
        )
        script.chmod(0o755)
        monkeypatch.setattr(sampler, "build_sampler", lambda _: script)

    return refuse


def image_shares(recording):
    totals = Counter()
    for stack, share in recording.stacks.items():
        totals[Path(stack[0].image).name] += share
    return totals


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_plain_run(sample, split, check_split):
    recording = sample(f"{split} plain 0.4")
    check_split(recording)
    assert (recording.event, recording.command) == ("cpu-clock", f"{split} plain 0.4")
    assert recording.user_seconds + recording.kernel_seconds == pytest.approx(0.4, abs=0.1)
    assert recording.seconds >= 0.39
    assert recording.images[str(split)].name == "split"


@pytest.mark.parametrize(("mode", "threads", "processes"), [("threads", 7, 1), ("fork", 2, 2)])
def test_threads_and_children(sample, split, check_split, mode, threads, processes):
    recording = sample(f"exec {split} {mode} 0.3")
    check_split(recording)
    assert (recording.threads, recording.processes) == (threads, processes)


@pytest.mark.parametrize("flags", ["-static", "-no-pie", "-fuse-ld=lld", "-Wl,--build-id=none"])
def test_ways_to_link(sample, build, check_split, shares, flags):
    recording = sample(f"{build('split.c', 'hot.c', '-pthread', flags)} plain 0.25")
    check_split(recording)
    assert shares(recording, inclusive=True)["main"] > 0.9


def test_exec_puts_another_program_at_the_same_address(sample, build, check_split, tmp_path):
    first = build("split.c", "hot.c", "-pthread", "-no-pie")
    recording = sample(f"{first} exec 0.3 {shutil.copy(first, tmp_path / 'second')}")
    check_split(recording)
    assert image_shares(recording)["second"] == pytest.approx(0.25, abs=0.08)


def test_a_shared_library(sample, build, check_split):
    library = build("hot.c", "-shared", "-fPIC", name="libhot.so")
    recording = sample(f"{build('split.c', library, '-pthread')} plain 0.25")
    check_split(recording)
    assert image_shares(recording)["libhot.so"] == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize(("is_traced", "seconds"), [(False, 0.3), (True, 1)])
def test_libraries_that_are_opened_in_turn(sample, build, refuse, tmp_path, is_traced, seconds):
    if is_traced:
        refuse()
    first = build("hot.c", "-shared", "-fPIC", name="libhot.so")
    second = shutil.copy(first, tmp_path / "other lib.so")
    program = build("split.c", "hot.c", "-DDLOPEN", "-pthread", "-ldl")
    found = image_shares(sample(f"{program} dlopen {seconds} {first} '{second}'"))
    assert (found["libhot.so"], found["other lib.so"]) == pytest.approx((0.375, 0.375), abs=0.08)


def test_time_in_libraries_and_the_kernel_reaches_its_caller(sample, callers, check_callers, names):
    recording = sample(f"{callers} 0.6")
    check_callers(recording)
    stacks = [names(recording, stack) for stack in recording.stacks]
    assert ["leaf", "with_array", "descends", "main"] in [stack[:4] for stack in stacks]
    assert recording.has_kernel == any(s[0] == KERNEL and "reads" in s for s in stacks)


@pytest.mark.skipif(os.getuid() != 0, reason="every other test runs as an ordinary user")
def test_an_ordinary_user(toolchain, split, check_split):
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, 65534, 65534)
        shutil.copy(split, name)
        command = [shutil.copy(build_sampler(toolchain), name), "perf.data", "./split threads 0.4"]
        subprocess.run(command, cwd=name, user=65534, group=65534, extra_groups=[], check=True)
        check_split(read_samples(Path(name, "perf.data")))


def test_a_long_run_keeps_a_fair_part_of_its_samples(build, split, shares, tmp_path):
    sources = sorted(Path(sampler.__file__).with_name("native").glob("*.c"))
    small = build(*sources, "-O0", "-D_GNU_SOURCE", "-DMOST_SAMPLES=400")
    subprocess.run([small, tmp_path / "perf.data", f"{split} plain 0.6"], check=True)
    recording = read_samples(tmp_path / "perf.data")
    assert recording.samples <= 400
    assert shares(recording)["cold"] == pytest.approx(0.25, abs=0.1)


@pytest.mark.parametrize("mode", ["threads", "exec"])
def test_ptrace_weighs_by_cpu_time(sample, refuse, split, check_split, mode):
    refuse()
    recording = sample(f"{split} {mode} {2 if mode == 'threads' else 1} {split}")
    assert recording.method == "ptrace"
    assert "ptrace" in recording.notes[0]
    check_split(recording)
    # Threads lose their cores mostly as they read the clock, but that is not where time goes.
    assert image_shares(recording)[KERNEL] < 0.25


def test_ptrace_sees_the_code_between_frequent_system_calls(sample, refuse, build):
    refuse()
    recording = sample(str(build("chatty.c")))
    in_kernel = recording.kernel_seconds / (recording.kernel_seconds + recording.user_seconds)
    assert image_shares(recording)[KERNEL] == pytest.approx(in_kernel, abs=0.2)


def test_ptrace_finds_callers(sample, refuse, callers, check_callers):
    refuse()
    check_callers(sample(f"{callers} 1"))


def test_ptrace_counts_page_faults_as_the_kernels(sample, refuse, split):
    refuse()
    assert image_shares(sample(f"{split} faults 1"))[KERNEL] > 0.5


def test_ptrace_does_not_disturb_calls_or_signals(sample, refuse, build):
    refuse()
    assert sample(str(build("undisturbed.c"))).method == "ptrace"


def test_a_system_that_refuses_both(sample, refuse, tmp_path):
    refuse("-DPTRACE_TOO")
    with pytest.raises(UserError, match=r"ptrace: Operation not permitted.*perf_event_paranoid"):
        sample(f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


def test_the_command_runs_as_it_would_in_a_shell(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GREETING", "hello")
    look = (
        "echo $GREETING; cat; ulimit -a; grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    )
    subprocess.run(f"({look}) > expected", shell=True, stdin=subprocess.DEVNULL, check=True)
    with pytest.raises(UserError, match="too short"):
        sample(f"({look}) > found")
    assert Path("found").read_text() == Path("expected").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (" ", "is empty"),
        ("echo oops >&2; exit 3", r"status 3\. It printed:\noops .*`\|\| true`"),
        ("seq 500000 >&2; false", r"It printed:\n499991\n(\d+\n){8}500000 "),
        ("kill -SEGV $$", "killed by SIGSEGV"),
        ("kill 0", "killed by SIGTERM"),
        ("sh -c 'kill -ABRT $$'; exit $?", "status 134, which stands for SIGABRT"),
        ("no-such-program", r"(?s)was not found.*no-such-program.*`\./`"),
        ("--help", "was not found"),
        ("/dev/null", "could not be executed"),
        ("true", r"too short.* 0\.0\d+ s of CPU time.*repeat it"),
        ("sleep 0.3", "mostly waited"),
    ],
)
def test_mistakes(sample, command, message):
    with pytest.raises(UserError, match=message):
        sample(command)


def test_a_program_that_is_replaced_during_the_run(sample, split, callers, tmp_path):
    program = shutil.copy(split, tmp_path)
    with pytest.raises(UserError, match="split has changed since it ran"):
        sample(f"{program} plain 0.2; cp {callers} {program}")


def test_a_file_without_a_build_id_that_is_overwritten(sample, build, callers, tmp_path):
    program = shutil.copy(build("split.c", "hot.c", "-pthread", "-Wl,--build-id=none"), tmp_path)
    with pytest.raises(UserError, match="program has changed since it ran"):
        sample(f"{program} plain 0.2; cp {callers} {program}")


def test_a_minor_file_that_has_gone_is_noted(sample, split, tmp_path):
    minor = shutil.copy(split, tmp_path / "minor")
    recording = sample(f"{minor} plain 0.05; rm {minor}; {split} plain 0.2")
    assert image_shares(recording)["[minor]"] == pytest.approx(0.2, abs=0.08)
    assert str(minor) not in recording.images
    assert any(note.startswith(f"{minor} is no longer there") for note in recording.notes)


def test_what_outlives_the_command_is_stopped(sample, split, tmp_path):
    recording = sample(f"setsid sleep 60 & echo $! > {tmp_path}/pid; {split} plain 0.2")
    assert not is_alive(int((tmp_path / "pid").read_text()))
    assert any("still running" in note for note in recording.notes)


@pytest.mark.parametrize(
    ("stop", "is_traced"), [(signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGTERM, True)]
)
def test_stopping_llearn_leaves_no_orphan(build, tmp_path, stop, is_traced):
    script = "trap '' TERM INT; setsid sleep 60 & echo $$ $! $PPID > new; mv new pids; sleep 60"
    launcher = [build("refuse.c")] if is_traced else []
    command = [*launcher, sys.executable, "-c", SAMPLE, script]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        wait_until((tmp_path / "pids").exists)
        process.send_signal(stop)
    wait_until(lambda: not any(map(is_alive, (tmp_path / "pids").read_text().split())))
