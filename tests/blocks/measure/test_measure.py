"""Only what holds on a noisy machine: order, reasons and confinement. Figures are benchmarked."""

import csv
import json
import os
import platform
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Labels, Machine, measure_blocks, measure_table, read_blocks
from llearn.blocks.measure import harness
from llearn.blocks.measure.machine import TOO_NOISY
from llearn.blocks.measure.meter import Meter, resuming
from llearn.blocks.measure.program import CannotRunError, RepeatableBlock
from llearn.blocks.measure.samples import estimate, samples_of
from llearn.blocks.model.correction import Setting
from llearn.blocks.x86.text import disassemble
from llearn.core import Jobs, UserError

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
ADD, MULTIPLY = "4801d8", "480fafc0"
UNROLLED = Setting("distinct", loop=False)


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("memory", ["distinct", "bhive"])
def test_longer_chains_take_longer(measure, loop, memory):
    add, multiply, three = measure([ADD, MULTIPLY, MULTIPLY * 3], loop=loop, memory=memory)
    for measurement in (add, multiply, three):
        assert (measurement.error, measurement.loop) == (None, loop)
        assert measurement.samples >= 5
        assert 0 <= measurement.spread < float("inf")
    assert 0 < add.cycles < multiply.cycles < three.cycles / 2


@pytest.mark.slow
def test_pointers_meet_only_in_bhives_harness(measure):
    block = "488b03" + "480fafc0" * 6 + "488901"  # Load from %rbx, multiply, store to %rcx.
    apart, same = (measure([block], memory=m)[0].cycles for m in ("distinct", "bhive"))
    assert same > 1.5 * apart


def test_a_bad_block_fails_alone_and_says_why(measure):
    reasons = {
        "0f05": "system call",
        "ebfe": "time limit",
        "f4": "privileged",
        "0f0b": "illegal",
        "06": "illegal",
        "31c948f7f1": "division by zero",
        "cc": "breakpoint",
        "31c0488b00": "near zero",
        "ffe090": "jumps away",
        "eb01b09090": "jumps away",
        "c3": "only a jump",
        "zz": "hex",
        "": "no code",
        "90" * 40_000: "32 kB",
    }
    *bad, good = measure([*reasons, ADD])
    for measurement, reason in zip(bad, reasons.values(), strict=True):
        assert measurement.cycles is None
        assert reason in measurement.error
    assert good.cycles > 0


def test_a_system_call_has_no_effect(measure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # mkdir("made"), with the name on the stack.
    block = b"\x68made" + bytes.fromhex("4889e7 beff010000 b853000000 0f05 58")
    assert "system call" in measure([block])[0].error
    assert not os.listdir(tmp_path)  # noqa: PTH208


@pytest.mark.parametrize(
    "block",
    [
        "488b0500000000",  # An unlinked variable.
        "0f290500100000",  # An aligned store to one.
        "64488b042528000000",  # The stack guard.
        "488b07488b00488b00",  # A chase.
        "4801f7488b07",  # A stride in a register.
        "4881c700100000488b07",  # A page at a step.
        "4831d248f7f3",
        "f3a4",
        "d8c1",
        "5b5d415c",
    ],
)
@pytest.mark.parametrize("loop", [False, True])
def test_usual_code_runs(machine, noise, block, loop):
    (measurement,) = machine.measure([bytes.fromhex(block)], Setting("distinct", loop))
    noise.skip_on_rows([measurement.error])
    assert measurement.error is None


def test_what_is_timed_in_place_of_a_last_jump():
    def timed(block, loop=False):
        return disassemble(RepeatableBlock(bytes.fromhex(block), loop).timed)

    assert timed(ADD + "e800000000") == ["addq %rbx, %rax"]
    assert timed("4839d87410") == ["cmpq %rbx, %rax", "jo .+2"]
    assert timed(ADD + "ffca75f9") == ["addq %rbx, %rax", "decq %rcx", "jne .-6"]
    assert timed(ADD, loop=True) == ["addq %rbx, %rax"]


# testb $1, (%rsi); jne TARGET; imulq %rax, %rax (twice); cmpq %rax, (%rdi); je EXIT; jmp TOP
PATHS = {
    "taken": "f60601" "7500" "480fafc0" "483907" "7402" "ebf0",
    "not taken": "f60601" "750f" "480fafc0" "480fafc0" "483907" "7402" "ebec",
}  # fmt: skip


def test_a_paths_branches_are_forced_and_its_comparisons_cannot_overflow():
    taken, not_taken = (RepeatableBlock(bytes.fromhex(path), loop=False) for path in PATHS.values())
    assert (taken.taken_branches, not_taken.taken_branches) == (2, 1)
    assert taken.timed.hex() == PATHS["taken"]
    assert [line for line in disassemble(taken.code) if line != "int3"] == [
        "testb $1, (%rsi)",
        "jno .+61",
        "imulq %rax, %rax",
        "testq %rax, (%rdi)",
        "jo .+2",
    ]


def test_each_path_is_timed_its_own_way(measure):
    one, two, calls = measure([*PATHS.values(), "e800000000" "7402" "ebf7"])  # fmt: skip
    assert (one.cycles, two.cycles) == pytest.approx((3, 6), rel=0.25)
    assert calls.error == "it calls a function"


@given(st.binary(max_size=24), st.booleans())
def test_any_bytes_give_a_program_or_a_reason(block, loop):
    try:
        programs = list(RepeatableBlock(block, loop).programs("distinct"))
    except CannotRunError:
        return
    header = struct.calcsize(harness.PROGRAM)
    for program in programs:
        assert struct.unpack_from(harness.PROGRAM, program.data)[35] == len(program.data) - header
        assert program.iterations > 0


def rounds(canary_ticks, long_ticks):
    results = np.zeros(1, harness.RESULT)
    results["rounds"] = harness.ROUNDS
    results["ticks"] = [164, 932, 0, 1600, 1100, 0]
    results["ticks"][0, :, harness.Run.WIDE_CANARY] = canary_ticks
    results["ticks"][0, :, harness.Run.LONG] = long_ticks
    return results


def test_disturbed_rounds_are_left_out():
    quiet = 100 + harness.WIDE_CANARY_INSTRUCTIONS / 6
    limits = np.array([620, 1620])
    shared = np.arange(harness.ROUNDS) > 15
    interrupted = 9000 * (np.arange(harness.ROUNDS) == 5)
    samples = samples_of(rounds(quiet + 500 * shared, 3100 + 900 * shared + interrupted), limits)
    assert estimate(samples, 1000, loop=False).cycles == pytest.approx(2)
    assert np.isnan(samples_of(rounds(2 * quiet, 3100), limits)).all()
    throttled = rounds(quiet, 3100)
    throttled["ticks"][0, :, harness.Run.TIGHT_CANARY] = 1900
    assert np.isnan(samples_of(throttled, limits)).all()


def test_a_machine_that_is_never_quiet_gives_no_number(machine):
    unreachable = Machine(machine.cpu, machine.harness, 3 * machine.quiet_width, patience=0.2)
    (found,) = Meter(unreachable).measure([b"\x90"], UNROLLED)
    assert (found.cycles, found.error) == (None, TOO_NOISY)


def test_another_architecture_is_refused(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(UserError, match="aarch64"):
        measure_blocks([ADD])


@pytest.mark.slow
def test_an_interrupted_run_keeps_what_it_measured(machine, noise, tmp_path):
    output, first = tmp_path / "labels.csv", []

    def interrupted():
        with resuming(machine, output, Jobs(1)) as meter:
            first.extend(meter.measure([bytes.fromhex(MULTIPLY)], UNROLLED))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    noise.skip_on_rows([first[0].error])
    # With this width nothing could be measured anew.
    blind = Machine(machine.cpu, machine.harness, 3 * machine.quiet_width)
    assert measure_table(read_blocks(MULTIPLY), output, blind).measured == 1
    assert Labels.from_tables(read_blocks(output)).cycles == pytest.approx([first[0].cycles], 0.01)
    assert measure_table(read_blocks(MULTIPLY), output, blind).measured == 0


def test_the_table_keeps_its_rows_and_is_read_as_labels(llearn, machine, noise, tmp_path):
    given = tmp_path / "in.csv"
    given.write_text(f"note,hex,cycles\na,{MULTIPLY},7\nb,0f05,8\nc,{ADD}c3,9\n")
    with noise.skipping():
        done = llearn("blocks", "measure", given, "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    noise.skip_on_rows([row["error"] for row in rows])
    assert "2 blocks measured" in done.stdout
    assert [(r["note"], r["given_cycles"], r["cpu"]) for r in rows] == [
        (note, cycles, machine.cpu) for note, cycles in zip("abc", "789", strict=True)
    ]
    assert [bool(row["cycles"]) for row in rows] == [True, False, True]
    labels = Labels.from_tables(read_blocks(tmp_path / "out.csv"))
    assert (labels.hex.tolist(), labels.settings()) == ([MULTIPLY, ADD], [UNROLLED])
    scores = json.loads(llearn("blocks", "eval", tmp_path / "out.csv", "--json").stdout)
    assert scores["overall"]["llearn"]["rows"] == 2


def test_measurements_on_the_screen_are_for_one_iteration(llearn, noise):
    with noise.skipping():
        done = llearn("blocks", "measure", "--json", stdin=f"{ADD}\n0f05\n")
    add, system_call = json.loads(done.stdout)["blocks"]
    assert add["cycles_per_iteration"] == pytest.approx(1, rel=0.25)
    assert add["cycles"] == pytest.approx(100, rel=0.25)
    assert system_call["cycles_per_iteration"] is None


def test_the_status_is_1_if_no_block_can_be_measured(llearn, noise):
    with noise.skipping():
        assert "it makes a system call" in llearn("blocks", "measure", "0f05", status=1).stdout
