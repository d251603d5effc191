"""Slow and special instructions. Expected cycles are from Agner Fog's tables and nanoBench."""

import numpy as np
import pytest

from llearn.blocks import Predictor, explain, find_model, read_blocks
from llearn.blocks.model.cpus import CORES
from llearn.blocks.model.schedule import Source

AGAIN = "; decl %r9d; jne top"
GATHER = "top: vpcmpeqd %ymm5,%ymm5,%ymm5; vpxor %xmm3,%xmm3,%xmm3; vpgatherdd %ymm5,(%rdi,%ymm2,4),%ymm3"
DIVIDE = "top: movq %rsi,%rax; xorl %edx,%edx; divq %rbx" + AGAIN
IMM16 = "; ".join(f"addw $0x1234, %{register}x" for register in "abcd")


@pytest.fixture(scope="module")
def explained(toolchain):
    def run(text, cpu, **placing):
        (table,) = read_blocks(f"{text}\n", llvm=toolchain)
        (code,) = table["hex"].to_pylist()
        return explain(code, Predictor(find_model(cpu, toolchain)), **placing)

    return run


@pytest.mark.parametrize(
    ("block", "cpu", "cycles"),
    [
        (GATHER + AGAIN, "skylake", 5),
        (GATHER + AGAIN, "znver1", 20),
        (GATHER + AGAIN, "znver3", 8.5),
        ("vhaddps %xmm2,%xmm2,%xmm2", "znver1", 7),
        (IMM16, "znver1", 1.15),
        (IMM16, "skylake", 12.3),
        ("top: xorl %esi,%esi" + "; adcl $0,%edx" * 6 + AGAIN, "haswell", 6),
        ("top: xorl %esi,%esi" + "; adcl $1,%edx" * 6 + AGAIN, "haswell", 12),
        ("top: addl %esi,%edx; loop top", "skylake", 5),
        ("top: addl %esi,%edx; loop top", "znver3", 1),
        ("xorl %eax,%eax; mull %esi", "haswell", 2),
        ("top: pdepq %rbx,%rcx,%rax" + AGAIN, "znver1", 18),
        ("top: vdivsd %xmm1,%xmm2,%xmm0" + AGAIN, "alderlake", 4),
        ("top: andq %rbx,%rax; xorq %rcx,%rax" + AGAIN, "alderlake", 2),
        ("top: movq %rax,(%rdi); movq %rax,8(%rdi); movq %rax,16(%rdi)" + AGAIN, "znver1", 3),
        ("top: vmovups (%rdi),%ymm0; vmovups 32(%rdi),%ymm1" + AGAIN, "znver1", 2),
        ("top: movl $512,%ecx; movq %rsi,%rdi; rep stosq" + AGAIN, "skylake", 25 + 4096 / 32),
        # Two chains of x87 additions, which `fxch` interleaves.
        ("top: fadd %st(2),%st; fxch; fadd %st(2),%st; fxch" + AGAIN, "skylake", 3),
    ],
)
def test_published_cases(explained, block, cpu, cycles):
    assert explained(block, cpu).cycles == pytest.approx(cycles, rel=0.15)


def test_a_division_has_a_range_and_no_interval(explained):
    division = explained(DIVIDE, "haswell")
    assert division.operand_range == pytest.approx((21, 74), rel=0.05)
    assert explained("xorl %edx,%edx; movl %esi,%eax; divq %rbx", "haswell").interval is None
    assert explained("imulq %rax,%rax", "haswell").operand_range is None


def test_a_division_that_other_work_hides_has_no_range(explained):
    chain = "imulq %r8,%r8; " * 5
    assert explained(f"{chain} vdivsd %xmm1,%xmm2,%xmm0", "haswell").operand_range is None


def test_an_interval_needs_labels_of_such_blocks_on_that_cpu(explained):
    assert explained("imulq %rax,%rax", "skylake").interval
    assert explained("imulq %rax,%rax", "cascadelake").interval is None
    assert explained(GATHER.removeprefix("top:"), "skylake").interval is None


def test_what_is_only_estimated_is_named(explained):
    assert "count of 0" in explained("rep movsb", "skylake").notes[0]
    monitor = explained("monitor", "skylake-avx512")
    assert monitor.cycles > 50
    assert "guess" in monitor.notes[0]


@pytest.mark.parametrize(
    ("offset", "cycles", "bottleneck", "note"),
    [
        (0, 1, "dependencies", None),
        (26, 2, "JCC erratum", "keeps the loop out"),
        (29, 2, "micro-op cache", "clear of the boundary"),
    ],
)
def test_a_loop_at_a_32_byte_boundary(explained, offset, cycles, bottleneck, note):
    loop = explained("top: addq $1,%rax" + AGAIN, "skylake", line_offset=offset)
    assert (loop.cycles, loop.bottleneck) == (pytest.approx(cycles, rel=0.08), bottleneck)
    assert [note in text for text in loop.notes] == [True] * bool(note)
    assert explained("top: addq $1,%rax" + AGAIN, "znver3", line_offset=offset).notes == []


def test_each_taken_branch_of_a_path_ends_a_cycle():
    # addl $1,%eax; jmp; addl $1,%ebx; jmp; decl %ecx; jne TOP
    path = "83c001" "eb00" "83c301" "eb00" "ffc9" "75f2"  # fmt: skip
    assert explain(path, Predictor(find_model("skylake"))).bounds["micro-op cache"] == 3


@pytest.mark.parametrize("core", {core.name: core for core in CORES}.values(), ids=lambda c: c.name)
def test_every_core_adds_and_multiplies_and_has_no_cheap_placeholder(explained, toolchain, core):
    cpu = core.cpus.split()[0]
    loop = explained("top: imull %eax,%eax; xorl %ebx,%eax" + AGAIN, cpu)
    assert loop.cycles == pytest.approx(4, rel=0.08)
    schedule = find_model(cpu, toolchain).schedule
    assert np.all(schedule.cycles()[schedule.source == Source.PLACEHOLDER] > 90)


def test_lent_tables_are_named(toolchain):
    (note,) = find_model("znver5", toolchain).notes()
    assert "znver4" in note
    assert find_model("znver4", toolchain).notes() == []
