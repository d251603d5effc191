"""Reading what the real perf records."""

import contextlib
import random
import re
import shutil
import struct
import subprocess
import time
from compression import zstd
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from llearn.core import UserError
from llearn.core.sampling.perf_data import read_perf_data

pytestmark = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
CLOCK = "-e cpu-clock"


def run_perf(folder, options, *command):
    """Record into a folder, which also gets perf's cache of builds."""
    path = folder / "perf.data"
    perf = ["perf", "--buildid-dir", folder / ".debug", "record", "--no-bpf-event", "-o", path]
    done = subprocess.run([*perf, *options.split(), "--", *command], capture_output=True)
    if re.search(b"perf_event_paranoid|unknown option", done.stderr) and done.returncode:
        pytest.skip(f"perf cannot record with {options} here")
    assert done.returncode == 0, done.stderr
    if "-o -" in options:
        path.write_bytes(done.stdout)
    return path


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda options, *command: run_perf(tmp_path, options, *command)


@pytest.fixture(scope="module")
def plain(split, tmp_path_factory):
    return run_perf(tmp_path_factory.mktemp("plain"), CLOCK, split, "fork", "0.2")


def test_the_shares_are_those_of_perf_report(plain, split, shares, check_split):
    recording = read_perf_data(plain)
    check_split(recording)
    report = ["perf", "report", "-i", plain, "--stdio", "--sort", "sym"]
    rows = re.findall(
        r"([\d.]+)%\s+\[\.\] (hot|cold)\b", subprocess.check_output(report, text=True)
    )
    assert len(rows) == 2
    for percent, name in rows:
        assert 100 * shares(recording)[name] == pytest.approx(float(percent), abs=0.01)
    assert (recording.method, recording.event) == ("perf record", "cpu-clock")
    assert (recording.command, recording.notes) == (f"{split} fork 0.2", ())
    assert (recording.threads, recording.processes) == (2, 2)


@pytest.mark.parametrize(
    "options",
    [
        f"{CLOCK} -o -",
        f"{CLOCK} -o - -z",
        f"{CLOCK} --threads -z",
        f"{CLOCK} --threads --buildid-mmap",
        "-e task-clock:u -c 300000 -d --sample-cpu -R -g",
        "-e {cpu-clock,page-faults}:S --call-graph dwarf,512",
        f"{CLOCK} --per-thread --no-timestamp",
    ],
)
def test_ways_to_record(record, split, check_split, options):
    check_split(read_perf_data(record(options, split, "plain", "0.15")))


def test_the_event_of_time_is_chosen(record, split, check_split):
    path = record(f"-e page-faults/period=1/ {CLOCK}", split, "threads", "0.2")
    recording = read_perf_data(path)
    check_split(recording)
    assert re.match("The shares are of cpu-clock. The samples of page-faults", recording.notes[0])


@pytest.mark.parametrize("options", ["", "-z"])
def test_callers_from_copies_of_the_stack(record, callers, check_callers, options):
    path = record(f"{CLOCK} -F 1500 --call-graph dwarf {options}", callers, "0.4")
    check_callers(read_perf_data(path))


def test_call_chains_end_where_frame_pointers_do(record, build, names):
    program = build("callers.c", "-lm", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
    recording = read_perf_data(record(f"{CLOCK} -g", program, "0.2"))
    stacks = [names(recording, stack) for stack in recording.stacks]
    assert ["leaf", "with_array", "descends", "main"] in [stack[:4] for stack in stacks]
    # The kernel's chain goes straight from memcpy to main, and leaves out `copies`.
    assert not any("memcpy" in s[0] or "memmove" in s[0] for s in stacks if s[1:2] == ["main"])


@pytest.mark.parametrize("options", ["-p {pid}", "-a"])
def test_a_process_that_was_already_running(record, split, tmp_path, options):
    program = shutil.copy(split, tmp_path)
    with subprocess.Popen([program, "plain", "60"]) as process:
        try:
            path = record(f"{CLOCK} -N -B {options.format(pid=process.pid)}", "sleep", "0.3")
        finally:
            process.kill()
    recording = read_perf_data(path)
    image = recording.images[str(program)]
    frames = [stack[0] for stack in recording.stacks if stack[0].image == str(program)]
    assert "hot" in {image.function_at(frame.address).symbol for frame in frames}


def test_a_rebuilt_program_is_read_from_perfs_cache(record, split, callers, check_split, tmp_path):
    program = Path(shutil.copy(split, tmp_path))
    path = record(CLOCK, program, "plain", "0.15")
    program.unlink()
    shutil.copy(callers, program)
    recording = read_perf_data(path)
    check_split(recording)
    assert recording.images[str(program)].path.is_relative_to(tmp_path / ".debug")
    shutil.rmtree(tmp_path / ".debug")
    with pytest.raises(UserError, match=r"split has changed since it ran.*record again"):
        read_perf_data(path)
    program.unlink()
    with pytest.raises(UserError, match="split is no longer there"):
        read_perf_data(path)


def test_a_rebuild_is_noticed_without_build_ids(record, split, callers, tmp_path):
    program = shutil.copy(split, tmp_path)
    path = record(f"{CLOCK} -o -", program, "plain", "0.15")
    time.sleep(0.02)
    shutil.copy(callers, program)
    with pytest.raises(UserError, match="split has changed since it ran"):
        read_perf_data(path)


def test_too_few_samples(record, split):
    with pytest.raises(UserError, match=r"too few samples.*perf record -F"):
        read_perf_data(record(f"{CLOCK} -F 200", split, "plain", "0.05"))
    with pytest.raises(UserError, match="has no samples"):
        read_perf_data(record(f"{CLOCK} -c 1000000000", "true"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: b"", "is empty"),
        (lambda _: b"# Samples: 1K of event 'cycles'\n", "not a perf.data file"),
        (lambda whole: whole[7::-1] + whole[8:], "big-endian"),
        (lambda whole: whole[:12], "cut short"),
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: whole[:-1000], "cut short"),
        (lambda whole: whole[:48] + bytes(8) + whole[56:], "perf was killed"),
    ],
)
def test_files_that_cannot_be_read(plain, tmp_path, change, message):
    (tmp_path / "bad").write_bytes(change(plain.read_bytes()))
    with pytest.raises(UserError, match=message):
        read_perf_data(tmp_path / "bad")


def test_paths_that_are_not_files(tmp_path):
    for path, message in (tmp_path / "none", "No such file"), (tmp_path, "Is a directory"):
        with pytest.raises(UserError, match=message):
            read_perf_data(path)


def test_damage_never_gives_a_traceback(plain, tmp_path):
    whole, chance = plain.read_bytes(), random.Random(0)
    for number in range(20):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[chance.randrange(2000 if number % 2 else len(whole))] = chance.randrange(256)
        (path := tmp_path / str(number)).write_bytes(damaged)
        with contextlib.suppress(UserError):
            read_perf_data(path)


def test_records_of_older_and_newer_perfs(split, check_split, toolchain, tmp_path):
    """MMAP for MMAP2, and COMPRESSED2, with periods that differ and the mapping last."""

    def record(kind, body):
        body += bytes(-len(body) % 8)
        return struct.pack("<IHH", kind, 2, 8 + len(body)) + body

    rows = map(str.split, toolchain.ask("llvm-nm", "-P", split).splitlines())
    addresses = {row[0]: 0x10000 + int(row[2], 16) for row in rows}
    with split.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
    mapping = struct.pack(
        "<IIQQQ", 7, 7, 0x10000 + text["sh_addr"], text["sh_size"], text["sh_offset"]
    )
    name = bytes(split) + bytes(8 - len(bytes(split)) % 8)
    records = [
        *[record(9, struct.pack("<QIIQQ", addresses["hot"], 7, 7, 20, 9))] * 100,
        *[record(9, struct.pack("<QIIQQ", addresses["cold"], 7, 7, 30, 1))] * 300,
        record(1, mapping + name + struct.pack("<IIQ", 7, 7, 10)),
        record(2, struct.pack("<QQIIQ", 0, 1234, 7, 7, 40)),
    ]
    packed = zstd.compress(b"".join(records))
    pieces = [record(83, struct.pack("<Q", len(p)) + p) for p in (packed[:21], packed[21:])]
    cycles = record(64, struct.pack("<IIQQQQQ16x", 0, 64, 0, 4000, 0x107, 0, 1 << 18))
    (tmp_path / "perf.data").write_bytes(
        b"PERFILE2" + struct.pack("<Q", 16) + cycles + b"".join(pieces)
    )
    recording = read_perf_data(tmp_path / "perf.data")
    check_split(recording)
    assert (recording.event, recording.samples) == ("cycles", 400)
    assert recording.notes[0].startswith("1,234 samples were lost")
