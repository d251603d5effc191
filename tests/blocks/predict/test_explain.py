import json

import pytest

from llearn.blocks import Predictor, explain, find_model

# imulq %rax, %rax; addq $1, %rcx; addq (%rsi), %rax; movq %rax, %rdx; cmpq %rcx, %rdi; jne back
LOOP = "480fafc0" "4883c101" "480306" "4889c2" "4839cf" "75ed"  # fmt: skip


@pytest.fixture(scope="module")
def explained():
    return explain(LOOP, Predictor(find_model("skylake")))


def test_the_chain_holds_only_what_the_next_iteration_waits_for(explained):
    assert (explained.cycles, explained.bottleneck, explained.loop) == (4, "dependencies", True)
    critical = [instruction.text for instruction in explained.instructions if instruction.critical]
    assert critical == ["imulq %rax, %rax", "addq (%rsi), %rax"]


def test_micro_ops_and_ports_add_up(explained):
    multiply, _, add, copy, compare, branch = explained.instructions
    assert [instruction.micro_ops for instruction in explained.instructions] == [1, 1, 1, 1, 1, 0]
    assert (multiply.ports, copy.ports, compare.ports) == ({"p1": 1}, {}, {})
    assert add.ports["p2"] == add.ports["p3"] == 0.5
    assert set(branch.ports) <= {"p0", "p6"}
    assert sum(branch.ports.values()) == pytest.approx(1, abs=0.02)
    # The multiply, the two adds and the fused branch share Skylake's four integer ports.
    assert explained.bounds["ports"] == 1
    loads = [explained.ports[port] for port in ("p0", "p1", "p5", "p6")]
    assert loads == pytest.approx([1, 1, 1, 1], abs=0.02)


def test_one_block_is_explained_on_screen_in_json_and_as_a_page(llearn, tmp_path):
    predict = ("blocks", "predict", "imulq %rax, %rax", "--cpu=skylake")
    assert "cycles per iteration on skylake, unrolled" in llearn(*predict).stdout
    (block,) = json.loads(llearn(*predict, "--json").stdout)["blocks"]
    low, high = block["explanation"]["interval"]
    assert 2.5 < low <= 3 <= high < 4
    llearn(*predict, "-o", tmp_path / "why.html")
    assert "imulq %rax, %rax" in (tmp_path / "why.html").read_text()
