"""Hand-written loops, whose strides, paths and cycles can be worked out on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Predictor, find_model
from llearn.blocks.anatomy import edits
from llearn.blocks.anatomy.dataflow import Uneven
from llearn.blocks.anatomy.footprint import footprint
from llearn.blocks.anatomy.function import FunctionCode
from llearn.blocks.anatomy.trip_count import trip_count
from llearn.blocks.extract.functions import read_binary
from llearn.blocks.extract.routine import Routine

RAX, RDI = 1, 8  # Columns of a table of register samples.


@pytest.fixture(scope="module")
def function(toolchain, tmp_path_factory):
    file = tmp_path_factory.mktemp("anatomy") / "a.o"

    def assemble(text):
        toolchain.ask(
            "llvm-mc",
            "-triple=x86_64",
            "-filetype=obj",
            "-o",
            file,
            stdin=f".type f,@function\nf: {text}",
        )
        (code,) = read_binary(file.read_bytes()).functions
        return FunctionCode(Routine(code.address, code.code, functions={code.address: "f"}))

    return assemble


@pytest.fixture(scope="module")
def path(function):
    def of(body):
        code = function(f"1: {body}; cmpq %rcx, %r15; jne 1b; ret")
        return code.hot_path(code.loops[0], lambda _: 1)

    return of


@pytest.fixture(scope="module")
def skylake():
    return Predictor(find_model("skylake"))


@pytest.mark.parametrize(
    ("body", "strides"),
    [
        ("movl (%rdi,%rcx,4), %eax; incq %rcx", [4]),
        ("movl (%rdi), %eax; movl %eax, (%rsi); subq $8, %rdi", [-8, 0]),
        ("leaq 3(%rcx), %rdx; movb (%rdi,%rdx,2), %al; movq %rdx, %rcx", [6]),
        ("movsd (%rdi), %xmm0; addq %rsi, %rdi", [Uneven.RUN_TIME]),
        ("movq (%rdi), %rdi", [Uneven.IRREGULAR]),
        ("movl (%rsi,%rcx,4), %eax; addl (%rdi,%rax,4), %edx; incq %rcx", [4, Uneven.IRREGULAR]),
        # A pointer that is loaded again in each iteration, and a counter on the stack.
        ("movq 8(%rdi), %rax; incb (%rax,%rcx); incq %rcx", [0, 1]),
        ("movq 8(%rsp), %rcx; movw (%rdi,%rcx,2), %ax; addq $5, 8(%rsp)", [0, 10, 0]),
        ("call f; movl (%rax), %edx; movl (%rbx), %edx", [Uneven.IRREGULAR, 0]),
    ],
)
def test_the_stride_of_each_access(path, body, strides):
    assert [access.stride for access in path(body).dataflow.accesses] == strides


@given(
    st.lists(st.tuples(st.sampled_from(["add", "sub", "lea"]), st.integers(1, 999)), max_size=5),
    st.sampled_from([1, 2, 4, 8]),
)
def test_a_stride_is_the_sum_of_the_steps_times_the_scale(path, changes, scale):
    lines = [f"leaq {n}(%rcx), %rcx" if op == "lea" else f"{op}q ${n}, %rcx" for op, n in changes]
    (access,) = path("; ".join([f"movb (%rdi,%rcx,{scale}), %al", *lines])).dataflow.accesses
    assert access.stride == scale * sum(-n if op == "sub" else n for op, n in changes)


@pytest.mark.parametrize(
    ("body", "is_constant"),
    [
        ("movsd (%rdi), %xmm0; divsd %xmm1, %xmm0; addq $8, %rdi", True),
        ("movsd (%rsi), %xmm1; mulsd %xmm1, %xmm1; divsd %xmm1, %xmm0", True),
        ("divsd (%rdi), %xmm0; addq $8, %rdi", False),
        ("addsd %xmm2, %xmm1; divsd %xmm1, %xmm0", False),
        ("xorl %edx, %edx; divl %ecx; incl %ecx", False),
    ],
)
def test_whether_a_divisor_changes(path, body, is_constant):
    hot = path(body)
    (division,) = filter(edits.is_division, hot.steps)
    assert hot.dataflow.last_operand_is_constant(division) == is_constant


def test_a_vector_loop_does_the_work_of_several_scalar_iterations(path):
    scalar = path("movzbl (%rsi,%rcx), %eax; movl %eax, (%rdi,%rcx,4); incq %rcx").dataflow
    vector = path(
        "vpmovzxbd (%rsi), %ymm0; vmovdqu %ymm0, (%rdi); addq $8, %rsi; addq $32, %rdi"
    ).dataflow
    other = path("movq (%rsi), %rax; movq %rax, (%rdi); addq $8, %rsi; addq $8, %rdi").dataflow
    assert (scalar.work_ratio(vector), vector.work_ratio(scalar), scalar.work_ratio(other)) == (
        8,
        1 / 8,
        None,
    )


def test_edits_leave_what_a_remedy_would(path, skylake):
    # Skylake starts a divsd every 4 cycles, and forwards a store to a load in 4 or 5.
    dividing = path("movsd (%rdi), %xmm0; divsd %xmm1, %xmm0; addq $8, %rdi").steps
    before, after = edits.cycles_after_edit(dividing, edits.with_multiplications(dividing), skylake)
    assert (before, after) == pytest.approx((4, 1), rel=0.15)
    spilling = path("movq 8(%rsp), %rax; imulq 16(%rsp), %rax; movq %rax, 8(%rsp)").steps
    edited = edits.in_registers(spilling, {step.address for step in spilling[:3]})
    before, after = edits.cycles_after_edit(spilling, edited, skylake)
    assert (before, after) == pytest.approx((7.5, 3), rel=0.15)


def test_the_hot_path_takes_the_heavier_arm(function):
    code = function(
        "1: testb $1, (%rdi); je 2f; imulq %rax, %rax; jmp 3f; 2: notq %rax; 3: decq %rcx; jne 1b; ret"
    )
    (loop,) = code.loops
    for heavy, light in ("imul", "not"), ("not", "imul"):
        weights = {step.address: step.mnemonic == heavy for step in code.steps(loop.nodes)}
        mnemonics = [step.mnemonic for step in code.hot_path(loop, weights.get).steps]
        assert heavy in mnemonics
        assert light not in mnemonics


def test_a_switch_is_a_loop_only_if_its_cases_lead_back_to_it(function):
    looping = function(
        "xorl %eax, %eax; 1: jmp *(%rsi,%rdi,8); incl %eax; jmp 1b; 2: decl %eax; jne 2b; jmp 1b; negl %eax; jmp 2b; ret"
    )
    dispatch, inner = looping.loops
    assert (dispatch.graph_loop, inner.outer) == (None, dispatch)
    assert [step.mnemonic for step in looping.steps(inner.nodes)] == ["dec", "jne"]
    assert (
        function("jmp *(%rsi,%rdi,8); incl %eax; jmp *(%rdx,%rdi,8); ret; decl %eax; ret").loops
        == []
    )


@pytest.mark.parametrize("pages", [4, 300, 5000])
def test_the_footprint_of_a_load_is_that_of_one_thread(path, pages):
    steps, random = (
        path("addq (%rdi,%rax,8), %rdx; addq %rsi, %rax").steps,
        np.random.default_rng(pages),
    )
    table = np.zeros((1000, 17), np.int64)
    table[:, 0] = random.integers(2, size=1000)
    table[:, RDI], table[:, RAX] = table[:, 0] << 40, random.integers(512 * pages, size=1000)
    assert footprint(steps[0], steps, {steps[1].address: table}) == pytest.approx(
        4096 * pages, rel=0.3
    )


def test_a_load_that_overwrote_its_address_has_no_footprint(path):
    steps = path("movl (%rsi), %eax; movl (%rdi,%rax,4), %eax; addl %eax, %edx").steps
    assert footprint(steps[1], steps, {steps[2].address: np.ones((1000, 17), np.int64)}) is None


@pytest.mark.parametrize(
    ("test", "first", "stride", "limit"),
    [
        ("addq $8, %rax; cmpq %rax, %rdi", 1 << 40, 8, (1 << 40) + 8 * 300),
        ("incl %eax; cmpl $100, %eax", (1 << 32) - 200, 1, 0),
        ("subq $4, %rax", 1200, -4, 0),
    ],
)
def test_the_trip_count_follows_from_the_sampled_counters(function, test, first, stride, limit):
    code = function(f"1: imulq %rdx, %rdx; {test}; movq %rdx, (%rsi); jne 1b; ret")
    (loop,) = code.loops
    hot, table = code.hot_path(loop, lambda _: 1), np.zeros((300, 17), np.int64)
    table[:, RAX], table[:, RDI] = first + stride * np.arange(300), limit
    assert trip_count(
        hot.dataflow, code.exits(loop), {hot.steps[0].address: table}
    ) == pytest.approx(300, abs=2)
