import subprocess

import pyarrow.parquet as pq
import pytest

from llearn.blocks import extract_binary, extract_blocks
from llearn.blocks.extract.functions import read_binary
from llearn.blocks.io.assembler import assemble
from llearn.core import Project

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
    for path in {row["module"] for row in rows}:
        clang = [
            toolchain.tool("clang"),
            *toolchain.host_flags,
            "-O2",
            "-Iinclude",
            "-c",
            path,
            "-o-",
        ]
        plain = {
            f.name: f.code
            for f in read_binary(subprocess.check_output(clang, cwd=example)).functions
        }
        for row in (row for row in rows if row["module"] == path):
            assert plain[row["function"]][row["offset"] :].hex().startswith(row["hex"])


def test_the_text_assembles_to_the_same_instructions(example, extract, toolchain):
    rows = [row for row in extract(example)[0] if "nop" not in row["instructions"]]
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
