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
from llearn.blocks.measure.program import Body, CannotRunError
from llearn.blocks.measure.samples import estimate, samples_of
from llearn.blocks.model.file import Setting
from llearn.blocks.x86.text import disassemble
from llearn.core import Jobs, UserError

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
ADD, MULTIPLY = "4801d8", "480fafc0"
UNROLLED = Setting("distinct", loop=False)


@pytest.fixture(scope="module")
def machine(toolchain):
    return Machine.prepare(toolchain)


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("memory", ["distinct", "bhive"])
def test_longer_chains_take_longer(loop, memory):
    found = measure_blocks([ADD, MULTIPLY, MULTIPLY * 3], loop=loop, memory=memory)
    assert 0 < found[0].cycles < found[1].cycles < found[2].cycles / 2
    assert all(each.samples >= 5 and each.spread >= 0 and each.loop == loop for each in found)


def test_pointers_meet_only_in_bhives_harness():
    block = "488b03" + "480fafc0" * 6 + "488901"  # Load from %rbx, multiply, store to %rcx.
    apart, same = (measure_blocks([block], memory=m)[0].cycles for m in ("distinct", "bhive"))
    assert same > 1.5 * apart


def test_a_bad_block_fails_alone_and_says_why():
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
    *bad, good = measure_blocks([*reasons, ADD])
    for found, reason in zip(bad, reasons.values(), strict=True):
        assert found.cycles is None
        assert reason in found.error
    assert good.cycles > 0


def test_a_system_call_has_no_effect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # mkdir("made"), with the name on the stack.
    block = b"\x68made" + bytes.fromhex("4889e7 beff010000 b853000000 0f05 58")
    assert "system call" in measure_blocks([block])[0].error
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
def test_usual_code_runs(machine, block):
    for loop in (False, True):
        (found,) = machine.measure([bytes.fromhex(block)], Setting("distinct", loop))
        assert found.error is None


def test_what_is_timed_in_place_of_a_last_jump():
    def timed(block, loop=False):
        return disassemble(Body(bytes.fromhex(block), loop).timed)

    assert timed(ADD + "e800000000") == ["addq %rbx, %rax"]
    assert timed("4839d87410") == ["cmpq %rbx, %rax", "jo .+2"]
    assert timed(ADD + "ffca75f9") == ["addq %rbx, %rax", "decq %rcx", "jne .-6"]
    assert timed(ADD, loop=True) == ["addq %rbx, %rax"]


@given(st.binary(max_size=24), st.booleans())
def test_any_bytes_give_a_program_or_a_reason(block, loop):
    try:
        programs = list(Body(block, loop).programs("distinct"))
    except CannotRunError:
        return
    header = struct.calcsize(harness.PROGRAM)
    for program in programs:
        assert struct.unpack_from(harness.PROGRAM, program.data)[35] == len(program.data) - header
        assert program.iterations > 0


def rounds(canary_ticks, long_ticks):
    results = np.zeros(1, harness.RESULT)
    results["rounds"] = harness.ROUNDS
    results["ticks"] = [164, 932, 0, 1100, 0]
    results["ticks"][0, :, harness.Run.CANARY] = canary_ticks
    results["ticks"][0, :, harness.Run.LONG] = long_ticks
    return results


def test_disturbed_rounds_are_left_out():
    quiet = 100 + harness.CANARY_INSTRUCTIONS / 6
    shared = np.arange(harness.ROUNDS) > 15
    interrupted = 9000 * (np.arange(harness.ROUNDS) == 5)
    samples = samples_of(rounds(quiet + 500 * shared, 3100 + 900 * shared + interrupted), 6)
    assert estimate(samples, 1000, loop=False).cycles == pytest.approx(2)
    assert np.isnan(samples_of(rounds(2 * quiet, 3100), 6)).all()


def test_a_machine_that_is_never_quiet_gives_no_number(machine):
    unreachable = Machine(machine.cpu, machine.harness, 3 * machine.quiet_width)
    (found,) = Meter(unreachable).measure([b"\x90"], UNROLLED)
    assert (found.cycles, found.error) == (None, TOO_NOISY)


def test_another_architecture_is_refused(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(UserError, match="aarch64"):
        measure_blocks([ADD])


def test_an_interrupted_run_keeps_what_it_measured(machine, tmp_path):
    output, first = tmp_path / "labels.csv", []

    def interrupted():
        with resuming(machine, output, Jobs(1)) as meter:
            first.extend(meter.measure([bytes.fromhex(MULTIPLY)], UNROLLED))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    # With this width nothing could be measured anew.
    blind = Machine(machine.cpu, machine.harness, 3 * machine.quiet_width)
    assert measure_table(read_blocks(MULTIPLY), output, blind).measured == 1
    assert Labels.from_tables(read_blocks(output)).cycles == pytest.approx([first[0].cycles], 0.01)
    assert measure_table(read_blocks(MULTIPLY), output, blind).measured == 0


def test_the_table_keeps_its_rows_and_is_read_as_labels(llearn, machine, tmp_path):
    given = tmp_path / "in.csv"
    given.write_text(f"note,hex,cycles\na,{MULTIPLY},7\nb,0f05,8\nc,{ADD}c3,9\n")
    llearn("blocks", "measure", given, "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(r["note"], r["given_cycles"], r["cpu"]) for r in rows] == [
        (note, cycles, machine.cpu) for note, cycles in zip("abc", "789", strict=True)
    ]
    assert [bool(row["cycles"]) for row in rows] == [True, False, True]
    labels = Labels.from_tables(read_blocks(tmp_path / "out.csv"))
    assert (labels.hex.tolist(), labels.settings()) == ([MULTIPLY, ADD], [UNROLLED])
    scores = json.loads(llearn("blocks", "eval", tmp_path / "out.csv", "--json").stdout)
    assert scores["overall"]["llearn"]["rows"] == 2
    llearn("blocks", "measure", "0f05", status=1)
