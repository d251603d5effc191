"""Finding loops, and writing their paths as blocks."""

import itertools
import random
import subprocess

import iced_x86 as iced
import pyarrow as pa
import pytest

from llearn.blocks import Predictor, find_loops, find_model, predict_loops, read_blocks
from llearn.core import UserError

IF_ELSE = """\
top:
  testb $1, (%rsi,%rcx)
  je else
  imulq %rax, %rax
  jmp next
else:
  addq %rdx, %rax
next:
  decq %rcx
  jne top
"""


@pytest.fixture
def loops_of(toolchain, tmp_path):
    def find(text, **options):
        (tmp_path / "input").write_text(text)
        return list(find_loops(tmp_path / "input", llvm=toolchain, **options))

    return find


def test_each_arm_is_a_block_that_says_which_branches_are_taken(loops_of):
    (loop,) = loops_of(IF_ELSE)
    assert (loop.name, loop.path_count, loop.remarks) == ("top", 2, ())
    assert [(path.through, path.hex) for path in loop.paths] == [
        (("top", "else", "next"), "f6040e01" "7400" "4801d0" "48ffc9" "75f2"),
        (("top", "top+6", "next"), "f6040e01" "740b" "480fafc0" "eb00" "48ffc9" "75ef"),
    ]  # fmt: skip


def test_a_loop_entered_at_its_test_ends_in_its_taken_branch(loops_of):
    (loop,) = loops_of(
        ".p2align 6\njmp test\nbody: incq %rax\ntest: cmpq %rax, %rdi\njne body\nret"
    )
    (path,) = loop.paths
    assert (loop.name, path.hex, path.line_offset) == ("test", "48ffc04839c775f8", 2)
    assert path.instructions == "incq %rax\ncmpq %rax, %rdi\njne body"


def test_an_outer_loop_passes_once_through_an_inner_one(loops_of):
    outer, inner = loops_of("a: cltq\nb: decl %ecx\njne b\ndecl %edx\njne a")
    assert [(loop.depth, loop.has_inner_loops) for loop in (outer, inner)] == [
        (1, True),
        (2, False),
    ]
    assert [path.hex for path in outer.paths + inner.paths] == ["4898ffc97504ffca75f6", "ffc975fc"]


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("je b\na: cltq\nb: decl %ecx\njne a", "irreducible"),
        ("a: call f\njmp a", "calls is not counted"),
        ("a: je b\njmp *%rax\ncltq\nb: jmp a", "indirect jumps"),
    ],
)
def test_what_a_path_leaves_out_is_said(loops_of, text, remark):
    (loop,) = loops_of(text)
    assert remark in " ".join(loop.remarks)


def test_a_loop_that_only_an_indirect_jump_closes_gets_a_note(loops_of):
    notes = set()
    assert loops_of("f: cltq\n.L1: jmp *%rax\nincl %ecx\njmp .L1", notes=notes) == []
    assert "Indirect jumps are not followed, so loops or paths may be missing in f." in notes


def test_no_path_runs_on_after_a_call_that_never_returns(loops_of):
    text = "a: js bad\nje cold\nb: jmp a\nbad: call {}\ncold: cltq\njmp b"
    assert [loops_of(text.format(name))[0].path_count for name in ("abort@PLT", "puts")] == [2, 3]


def test_of_too_many_paths_the_shortest_and_longest_are_kept(loops_of):
    (loop,) = loops_of("top:\n.rept 70\nje 1f\ncltq\n1:\n.endr\njmp top", max_paths=4)
    assert loop.path_count == 2**70
    assert [path.instructions.count("cltq") for path in loop.paths] == [0, 1, 69, 70]


def test_a_branch_with_no_near_form_is_an_error_on_its_path(loops_of):
    (loop,) = loops_of("top: jrcxz out\njmp on\nout: ret\non:\n.rept 99\ncltq\n.endr\njmp top")
    assert (loop.paths[0].hex, "jrcxz" in loop.paths[0].error) == (None, True)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_variable_keeps_one_address(toolchain, tmp_path, is_linked):
    text = """f: movq x(%rip), %rax; je 1f; cltq; .nops 40; 1: addq $1, x(%rip); incq x+8(%rip)
    incq y(%rip); jmp f; .data; x: .quad 0, 0; y: .quad 0"""
    source = tmp_path / "a.s"
    source.write_text(text.replace("; ", "\n"))
    if is_linked:
        flags = ["--no-default-config", "-shared", "-nostdlib", "-fuse-ld=lld", "-o", "a.so"]
        subprocess.run([toolchain.tool("clang"), "a.s", *flags], cwd=tmp_path, check=True)
    (loop,) = find_loops(tmp_path / "a.so" if is_linked else source, llvm=toolchain)
    assert len(loop.paths) == 2
    for path in loop.paths:
        code = iced.Decoder(64, bytes.fromhex(path.hex))
        x, again, beside, y = (i.ip_rel_memory_address for i in code if i.is_ip_rel_memory_operand)
        assert (again, beside) == (x, x + 8)
        assert y not in (x, beside)


def random_function(generator, name):
    """Text in which block N starts with `movl $N, %eax`, and each block's target and next block."""
    count, lines, edges = generator.randint(2, 9), [f"{name}:"], {}
    for block in range(count):
        target = generator.choice([n for n in range(count) if n != block + 1])
        kinds = ["jmp", "ret"] if block == count - 1 else ["jne", "js", "jb", "jmp", "ret", ""]
        kind = generator.choice(kinds)
        lines += [
            f".L{name}_{block}: movl ${block}, %eax",
            *["cltq"] * generator.choice([0, 1, 45]),
        ]
        lines.append(f"{kind} .L{name}_{target}" if kind.startswith("j") else kind)
        edges[block] = (
            target if kind.startswith("j") else None,
            block + 1 if kind not in ("jmp", "ret") else None,
        )
    return "\n".join(lines), edges


def simple_cycles(edges):
    """By brute force. Each starts at its lowest block."""

    def extend(walk):
        for block in edges[walk[-1]]:
            if block == walk[0]:
                yield walk
            elif block is not None and block > walk[0] and block not in walk:
                yield from extend((*walk, block))

    return {cycle for block in edges for cycle in extend((block,))}


def cycle_of(path, edges):
    """Check a path's branches against the graph, and give its blocks."""
    code = bytes.fromhex(path.hex)
    instructions = list(iced.Decoder(64, code))
    assert len(instructions) == len(path.instructions.splitlines())
    blocks = [i.immediate32 for i in instructions if i.mnemonic == iced.Mnemonic.MOV]
    position = -1
    for instruction in instructions:
        if instruction.mnemonic == iced.Mnemonic.MOV:
            position += 1
        elif instruction.flow_control != iced.FlowControl.NEXT:
            is_taken = edges[blocks[position]][0] == blocks[(position + 1) % len(blocks)]
            if instruction is instructions[-1]:
                assert (is_taken, instruction.near_branch_target) == (True, 0)
            elif is_taken:
                assert (len(instruction), instruction.near_branch_target) == (
                    2,
                    instruction.next_ip,
                )
            else:
                assert instruction.near_branch_target == len(code)
    assert instructions[-1].flow_control != iced.FlowControl.NEXT
    lowest = blocks.index(min(blocks))
    return tuple(blocks[lowest:] + blocks[:lowest])


def test_the_paths_of_random_code_are_its_cycles(loops_of):
    generator = random.Random(0)
    functions = {f"f{n}": random_function(generator, f"f{n}") for n in range(400)}
    loops = loops_of("\n".join(text for text, _ in functions.values()), max_paths=1000)
    complete = 0
    for name, (_, edges) in functions.items():
        own = [loop for loop in loops if loop.function == name]
        found = [cycle_of(path, edges) for loop in own for path in loop.paths]
        assert len(found) == len(set(found)) == sum(loop.path_count for loop in own)
        assert set(found) <= simple_cycles(edges)
        remarks = " ".join(remark for loop in own for remark in loop.remarks)
        if "irreducible" not in remarks and "left out" not in remarks:
            assert set(found) == simple_cycles(edges)
            complete += len(found) > 1
    assert complete > 50


def table_of(frequencies):
    """`IF_ELSE` as `extract` gives it, with an early exit from its second arm."""
    codes = ["f6040e017406", "480fafc0eb05", "4801d07805", "48ffc975ea", "c3"]
    offsets = list(itertools.accumulate((len(code) // 2 for code in codes), initial=0))
    columns = {"function": ["f"] * 5, "offset": offsets[:-1], "hex": codes}
    return pa.table(columns | {"frequency": frequencies})


def test_shares_are_of_the_iterations_that_go_round():
    # Of 40 runs of the second arm, 20 leave the loop.
    (loop,) = find_loops(table_of([100, 60, 40, 80, 21]))
    assert [(path.through, path.share) for path in loop.paths] == [
        (("+0", "+6", "+17"), pytest.approx(0.75)),
        (("+0", "+12", "+17"), pytest.approx(0.25)),
    ]
    (predicted,) = predict_loops([loop], Predictor(find_model("skylake")))
    multiply, add = predicted.path_cycles
    assert multiply == pytest.approx(3, rel=0.1)
    assert predicted.cycles.mean == pytest.approx(0.75 * multiply + 0.25 * add, abs=0.01)


def test_no_path_crosses_a_block_that_the_table_lacks():
    notes = set()
    (loop,) = find_loops(table_of([None] * 5).take([0, 2, 3, 4]), notes=notes)
    assert [path.through for path in loop.paths] == [("+0", "+12", "+17")]
    assert notes == {"The table has gaps between blocks. No path goes through one."}


def test_blocks_without_places_have_no_paths():
    with pytest.raises(UserError, match="no function and offset"):
        list(read_blocks("ffc975fc", paths=True))


PROFILE = """\
 Percent |	Source code & Disassembly of demo for {event} ({samples} samples, percent: local period)
 {0:7.2f} :   1130:   testb  $0x1,(%rsi)
 {0:7.2f} :   1133:   je     113b <f+0xb>
 {1:7.2f} :   1135:   imul   %rax,%rax
 {1:7.2f} :   1139:   jmp    1130 <f>
 {2:7.2f} :   113b:   imul   %rax,%rax
 {2:7.2f} :   113f:   imul   %rax,%rax
 {2:7.2f} :   1143:   jmp    1130 <f>
"""


@pytest.mark.parametrize(
    ("event", "samples", "percentages", "share"),
    [
        # A round of the first arm for every three of the second is 19 instructions.
        ("instructions:pp", 900, (400 / 19, 100 / 19, 300 / 19), 0.25),
        # The arms take equal time, and the first is twice as quick.
        ("cycles", 900, (0, 25, 50 / 3), 2 / 3),
        ("cycles", 900, (40, 5, 10 / 3), None),
        ("cycles", 20, (0, 25, 50 / 3), None),
        ("cache-misses", 900, (0, 25, 50 / 3), None),
    ],
)
def test_a_profile_gives_shares_only_where_it_can(loops_of, event, samples, percentages, share):
    text = PROFILE.format(*percentages, event=event, samples=samples)
    (loop,) = loops_of(text, predictor=Predictor(find_model("skylake")))
    (quick,) = [path for path in loop.paths if path.instructions.count("imul") == 1]
    assert quick.share == (share and pytest.approx(share, abs=0.04))
    assert ("no shares" in loop.remarks[-1]) == (share is None)
