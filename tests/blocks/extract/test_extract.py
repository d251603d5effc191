import itertools
import subprocess

import pyarrow.parquet as pq
import pytest

from llearn.blocks import extract_binary, extract_blocks
from llearn.blocks.extract.functions import read_binary
from llearn.blocks.io.assembler import assemble
from llearn.core import Project, UserError
from llearn.core.llvm.elf import ElfError

BRANCHY = """\
void slow(void);
extern int total;
void f(int x) {
  if (__builtin_expect_with_probability(x, 1, 0.25))
    slow();
  total += 3;
}
"""


@pytest.fixture
def extract(toolchain, tmp_path):
    def run(path, **options):
        summary = extract_blocks(Project.open(path, **options), tmp_path / "b.parquet", toolchain)
        return pq.read_table(summary.table).to_pylist(), summary

    return run


def test_frequencies_follow_branch_probabilities(tree, extract):
    rows, _ = extract(tree({"a.c": BRANCHY}))
    (call,) = [row for row in rows if row["instructions"].endswith("callq slow")]
    assert call["frequency"] == pytest.approx(0.25, abs=0.001)
    assert (call["file"], call["line"]) == ("a.c", 5)
    assert (rows[0]["offset"], rows[0]["frequency"]) == (0, 1)
    assert any("total@GOTPCREL(%rip)" in row["instructions"] for row in rows)


def test_blocks_are_the_bytes_of_a_plain_compile(example, extract, toolchain):
    rows, _ = extract(example)
    modules = {row["module"] for row in rows}
    assert modules >= {"src/blur.c", "src/scan.c", "src/stir.c"}
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-O2", "-Iinclude", "-c", "-o-"]
    for module in modules:
        binary = read_binary(subprocess.check_output([*clang, module], cwd=example))
        plain = {function.name: function.code for function in binary.functions}
        for row in (row for row in rows if row["module"] == module):
            assert plain[row["function"]][row["offset"] :].hex().startswith(row["hex"])


def test_the_text_assembles_to_the_same_instructions(example, extract, toolchain):
    rows = [row for row in extract(example)[0] if "nop" not in row["instructions"]]
    assert len(rows) > 20
    again = assemble([row["instructions"].split("\n") for row in rows], toolchain)
    assert [block.instructions for block in again] == [row["instructions"] for row in rows]


def test_each_section_of_an_object_gets_its_own_lines(tree, extract):
    source = "int a(int x) { return x + 1; }\n\nint b(int x) { return x * x; }\n"
    rows, _ = extract(tree({"a.c": source}), flags=["-ffunction-sections"])
    assert [(row["function"], row["line"]) for row in rows] == [("a", 1), ("b", 3)]


def test_another_target_is_a_failure(tree, extract):
    rows, summary = extract(tree({"a.c": BRANCHY}), flags=["--target=riscv32"])
    assert (rows, [failure.reason for failure in summary.failures]) == ([], ["not x86-64"])


@pytest.mark.parametrize("kind", ["object", "archive", "library"])
def test_binaries_are_cut_too(tree, toolchain, tmp_path, kind):
    root = tree({"a_file_with_a_long_name.c": "long triple(long x) { return 3 * x; }"})
    clang = [toolchain.tool("clang"), "--no-default-config", "-O2", "a_file_with_a_long_name.c"]
    subprocess.run([*clang, "-c", "-o", "a_file_with_a_long_name.o"], cwd=root, check=True)
    commands = {
        "object": ["cp", "a_file_with_a_long_name.o", "binary"],
        "archive": [toolchain.tool("llvm-ar"), "rcs", "binary", "a_file_with_a_long_name.o"],
        "library": [*clang, "-shared", "-nostdlib", "-fuse-ld=lld", "-s", "-o", "binary"],
    }
    subprocess.run(commands[kind], cwd=root, check=True)
    extract_binary(root / "binary", tmp_path / "b.parquet")
    (row,) = pq.read_table(tmp_path / "b.parquet").to_pylist()
    assert (row["function"], row["hex"]) == ("triple", "488d047fc3")
    assert row["instructions"] == "leaq (%rdi,%rdi,2), %rax\nretq"


@pytest.fixture(scope="module")
def compile_branchy(toolchain):
    clang = [toolchain.tool("clang"), "--no-default-config", "-O2", "-xc", "-c", "-", "-o-"]
    return lambda *flags: subprocess.check_output([*clang, *flags], input=BRANCHY.encode())


def test_a_binary_that_cannot_be_read_says_why(compile_branchy, tmp_path):
    reasons = {
        compile_branchy("--target=aarch64-linux-gnu"): "code for AArch64, not x86-64",
        compile_branchy()[:-1]: "not a whole ELF file",
        b"!<arch>\nnot a member's header": "archive is damaged at byte 8",
    }
    for content, reason in reasons.items():
        (tmp_path / "binary").write_bytes(content)
        with pytest.raises(UserError, match=reason):
            extract_binary(tmp_path / "binary", tmp_path / "b.csv")


def test_no_damaged_byte_of_an_object_causes_a_crash(compile_branchy):
    content, refused = compile_branchy(), 0
    for position, byte in itertools.product(range(len(content)), (b"\x00", b"\x07", b"\xff")):
        try:
            read_binary(content[:position] + byte + content[position + 1 :])
        except ElfError:
            refused += 1
    assert 0 < refused < len(content)


def test_blocks_become_a_data_set_without_repeats_or_jumps(tree, llearn, load_dataset, tmp_path):
    root = tree({f"{name}.c": f"long {name}(long x) {{ return 3 * x; }}" for name in "ab"})
    llearn("blocks", "extract", root, "-o", tmp_path / "blocks")
    rows = load_dataset(tmp_path / "blocks", split="train").to_list()
    assert rows == [{"instructions": "leaq (%rdi,%rdi,2), %rax", "cycles": None, "hex": "488d047f"}]
