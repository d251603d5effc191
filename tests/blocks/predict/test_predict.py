"""Expected cycles are worked out from the latencies and ports in Agner Fog's tables."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Predictor, find_model, predict_blocks, read_blocks
from llearn.blocks.predict.tables import with_predictions
from llearn.core import Jobs

REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi"]


def repeated(template, count):
    return "; ".join(template.format(r=REGISTERS[n % 6], n=n, offset=8 * n) for n in range(count))


@pytest.fixture(scope="module")
def predict(toolchain):
    def run(text, cpu="skylake", **assumptions):
        predictor = Predictor(find_model(cpu, toolchain), **assumptions)
        ((table, _),) = with_predictions(read_blocks(f"{text}\n", llvm=toolchain), predictor)
        (row,) = table.to_pylist()
        return row | {"cycles": row["predicted_cycles"] and row["predicted_cycles"] / 100}

    return run


@pytest.mark.parametrize(
    ("block", "skylake", "haswell", "ivybridge", "bottleneck"),
    [
        ("addq %rbx, %rax", 1, 1, 1, "dependencies"),
        ("imulq %rax, %rax; addq %rbx, %rax", 4, 4, 4, "dependencies"),
        ("vaddps %ymm1, %ymm0, %ymm0", 4, 3, 3, "dependencies"),
        ("mulsd %xmm1, %xmm0", 4, 5, 5, "dependencies"),
        ("movq (%rax), %rax", 4, 4, 4, "dependencies"),
        ("movq (%rax,%rbx), %rax", 5, 5, 5, "dependencies"),
        ("leaq 1(%rax,%rbx), %rax", 3, 3, 3, "dependencies"),
        ("popcntq %rbx, %rax", 3, 3, 3, "dependencies"),
        ("lock incl (%rax)", 18, 19, 22, "dependencies"),
        (repeated("imulq %r8, %{r}", 6), 6, 6, 6, "port 1"),
        (repeated("movq %rax, {offset}(%rdi)", 4), 4, 4, 4, "port 4 (stores)"),
        (repeated("movq {offset}(%r8), %{r}", 6), 3, 3, 3, "ports 2,3 (loads)"),
        (repeated("vshufps $1, %xmm8, %xmm9, %xmm{n}", 4), 4, 4, 4, "port 5"),
        ("xorl %eax, %eax; xorl %ebx, %ebx", 0.5, 0.5, 0.5, "issue"),
        ("addw $1000, %ax; addw $1000, %bx", 6.3, 6.3, 6.3, "predecode"),
    ],
)
def test_textbook_blocks(predict, block, skylake, haswell, ivybridge, bottleneck):
    for cpu, cycles in {"skylake": skylake, "haswell": haswell, "ivybridge": ivybridge}.items():
        row = predict(block, cpu)
        assert (row["cycles"], row["bottleneck"]) == (pytest.approx(cycles, rel=0.1), bottleneck)


def test_pointers_alias_only_in_bhives_harness(predict):
    block = "movq (%rax), %rcx; addq $1, %rcx; movq %rcx, (%rbx)"
    assert predict(block)["cycles"] == pytest.approx(1, rel=0.1)
    assert predict(block, memory="bhive")["cycles"] > 4
    assert predict(block.replace("%rbx", "%rax"))["cycles"] > 4


def test_a_jump_table_does_not_pay_for_the_harnesss_page_faults(predict):
    block = "movslq (%rdx,%rax,4), %rax; addq %rax, %rdx"
    assert predict(block)["cycles"] == pytest.approx(5 + 1, rel=0.1)


def test_a_chain_runs_through_a_global_but_not_between_two(predict):
    block = "movl count(%rip), %eax; addl $1, %eax; movl %eax, {}(%rip)"
    assert predict(block.format("count"))["cycles"] > 4
    assert predict(block.format("other"))["cycles"] < 1.5
    assert predict(block.format("count+4"))["cycles"] < 1.5


def test_a_load_wider_than_its_store_stalls(predict):
    row = predict("movl %eax, (%rdi); movq (%rdi), %rbx")
    assert row["bottleneck"] == "forwarding"
    assert row["cycles"] > 10


def test_a_backward_branch_makes_a_loop(predict):
    row = predict("top: addq $1, %rax; cmpq %rax, %rdx; jne top")
    assert (row["loop"], row["cycles"]) == (True, 1)
    assert not predict("addq $1, %rax; cmpq %rax, %rdx; jne elsewhere")["loop"]


def test_a_loop_does_not_go_through_the_predecoder(predict):
    block = repeated("movabsq $0x1122334455667788, %{r}", 3)
    assert predict(block)["cycles"] == pytest.approx(30 / 16, rel=0.1)
    assert predict(block, loop=True)["cycles"] == 1


def test_a_lacked_instruction_is_an_error(predict):
    row = predict("vfmadd231ps %ymm1, %ymm2, %ymm0", "ivybridge")
    assert (row["cycles"], row["error"]) == (None, "ivybridge lacks vfmadd231ps, which needs FMA")
    assert "AVX512F" in predict("vaddps %zmm1, %zmm2, %zmm0")["error"]


@pytest.mark.parametrize(
    ("cpu", "cycles"), [("znver2", 3), ("icelake-server", 4), ("alderlake", 4)]
)
def test_other_cpus_are_marked_as_not_fitted(predict, cpu, cycles):
    row = predict("vmulps %ymm0, %ymm0, %ymm0", cpu)
    assert (row["cycles"], row["fitted"], row["cpu"]) == (
        pytest.approx(cycles, rel=0.05),
        False,
        cpu,
    )


@pytest.mark.parametrize("job_count", [1, 3])
def test_parts_keep_their_order_and_are_not_all_read_ahead(skylake, job_count):
    parts = (pa.table({"hex": ["480fafc0" * count]}) for count in range(1, 21))
    results = with_predictions(parts, Predictor(skylake), Jobs(job_count))
    cycles = [predictions.cycles[0] for _, predictions in itertools.islice(results, 5)]
    assert cycles == pytest.approx([3, 6, 9, 12, 15], rel=0.05)
    assert len(list(parts)) >= 10


def test_a_bad_block_spoils_only_itself():
    predictions = predict_blocks(["4801d8", "48", "zz", "", "06", b"\x48\x0f\xaf\xc0"], "skylake")
    assert predictions.cycles[[0, 5]] == pytest.approx([1, 3], rel=0.05)
    assert predictions.errors == {
        1: "the block ends inside an instruction at byte 0",
        2: "the hex is not pairs of hex digits",
        3: "no code",
        4: "no x86-64 instruction at byte 0",
    }


@pytest.fixture(scope="module")
def skylake():
    return find_model("skylake")


@given(st.lists(st.binary(min_size=1, max_size=6), min_size=1, max_size=60))
def test_any_bytes_give_cycles_or_an_error_whatever_their_order(skylake, blocks):
    forward = predict_blocks(blocks, skylake, memory="bhive")
    backward = predict_blocks(blocks[::-1], skylake, memory="bhive")
    np.testing.assert_array_equal(forward.cycles, backward.cycles[::-1])
    assert [row for row, cycles in enumerate(forward.cycles) if not cycles > 0] == sorted(
        forward.errors
    )


class TestWhatOtherToolsGotWrong:
    def test_skylake_is_four_wide(self, predict):
        """Sixteen nops and a fused branch are 17 micro-ops."""
        assert predict(f"top: {'nop; ' * 16} decl %ecx; jne top")["cycles"] == pytest.approx(
            4.5, rel=0.1
        )

    def test_pops_do_not_wait_for_each_other(self, predict):
        """The stack engine moves %rsp, so five loads share two ports."""
        assert predict(repeated("popq %{r}", 5))["cycles"] == pytest.approx(2.5, rel=0.1)

    def test_a_conditional_move_reads_its_destination(self, predict):
        block = "addq %rbx, %rax; cmovneq %rcx, %rax; imulq %rbx, %rax"
        assert predict(block)["cycles"] == pytest.approx(1 + 1 + 3, rel=0.1)

    def test_a_thread_local_operand(self, predict):
        row = predict("movq %fs:name@TPOFF, %rax")
        assert (row["hex"], row["instructions"]) == (
            "64488b042500000000",
            "movq %fs:name@TPOFF, %rax",
        )
        assert row["cycles"] == pytest.approx(9 / 16, rel=0.1)

    def test_a_repeated_move_costs_its_start(self, predict):
        assert 15 < predict("rep movsb")["cycles"] < 45

    def test_a_hundred_thousand_blocks_in_one_call(self, skylake):
        multiplies = [b"\x48\x69\xc0" + n.to_bytes(4, "little") for n in range(100_000)]
        assert predict_blocks(multiplies, skylake).cycles == pytest.approx(3, rel=0.05)
