"""Paths on the command line."""

import csv
import json
import subprocess

import pytest

from llearn.blocks import find_loops, read_blocks

IF_ELSE = "top: testb $1, (%rsi); je else; imulq %rax, %rax; jmp next\nelse: imulq %rdx, %rax\nnext: decq %rcx; jne top\n"
EARLY_EXIT = "top: movzbl (%rsi), %edx; testl %edx, %edx; je done; imull %edx, %eax; jmp top\ndone:"
SOURCE = """\
#include <stdlib.h>
static __attribute__((noinline)) void fail(long x) { exit(x); }
long rare(long);
long f(const long *v, long n) {
  long a = 1;
#pragma clang loop unroll(disable)
  for (long i = 0; i < n; i++) {
    if (v[i] < 0) fail(i);
    if (v[i] == 77) abort();
    a = __builtin_expect_with_probability(v[i] & 1, 1, 0.1) ? rare(a) : a * a;
  }
  return a;
}
"""
PREDICT = ("blocks", "predict", "--cpu=skylake")


def test_a_text_that_is_one_loop_is_explained_path_by_path(llearn, tmp_path):
    document = json.loads(llearn(*PREDICT, "--json", stdin=IF_ELSE).stdout)
    assert [row["taken"] for row in document["blocks"]] == [[1, 4], [3, 5]]
    (loop,) = document["loops"]
    assert (loop["name"], loop["paths"], loop["mean"]) == ("top", 2, None)
    assert (loop["least"], loop["most"]) == pytest.approx((3, 3), rel=0.1)
    screen = llearn(*PREDICT, stdin=EARLY_EXIT).stdout
    assert "Loop top: 1 path, 3." in screen
    assert [line.split("  ")[-2] for line in screen.splitlines() if "# taken" in line] == [
        "jmp top"
    ]
    llearn(*PREDICT, "-o", tmp_path / "why.html", stdin=IF_ELSE.replace("top", '"<b>top"'))
    page = (tmp_path / "why.html").read_text()
    assert ("Loop &lt;b&gt;top" in page, page.count("<b>taken</b>")) == (True, 4)


def test_a_marked_loop_gives_paths_beside_a_plain_region(toolchain, tmp_path):
    text = f"# LLVM-MCA-BEGIN a\ncltq\n# LLVM-MCA-END\n# LLVM-MCA-BEGIN b\n{IF_ELSE}# LLVM-MCA-END"
    (tmp_path / "a.s").write_text(text)
    (part,) = read_blocks(tmp_path / "a.s", llvm=toolchain)
    assert part.select(["name", "path"]).to_pydict() == {
        "name": ["a", "b top", "b top"],
        "path": [None, 1, 2],
    }


def test_other_input_keeps_its_blocks_and_gets_a_note(llearn):
    lines = llearn(*PREDICT, stdin=f"cltq\n{IF_ELSE}ret").stdout.splitlines()
    assert sum("loop  " in line or "unrolled" in line for line in lines) == 6
    assert "--paths" in lines[-1]


def test_an_extracted_table_gives_shares(llearn, tree, tmp_path):
    blocks, paths = tmp_path / "blocks.csv", tmp_path / "paths.csv"
    llearn("blocks", "extract", tree({"a.c": SOURCE}), "-o", blocks)
    llearn(*PREDICT, blocks, "--paths", "-o", paths)
    with paths.open() as file:
        common, rare = csv.DictReader(file)
    assert [float(row["share"]) for row in (common, rare)] == pytest.approx([0.9, 0.1], abs=0.01)
    assert "callq rare" in rare["instructions"]
    mean = (0.9 * float(common["predicted_cycles"]) + 0.1 * float(rare["predicted_cycles"])) / 100
    (loop,) = json.loads(llearn(*PREDICT, paths, "--json").stdout)["loops"]
    assert loop["mean"] == pytest.approx(mean, abs=0.05)


@pytest.mark.parametrize(
    "flags", [["-c"], ["-shared", "-fuse-ld=lld", "-s", "-fvisibility=hidden"]]
)
def test_a_binary_has_the_paths_of_its_source(toolchain, tree, flags):
    root = tree({"a.c": SOURCE + "void *keep __attribute__((used, retain)) = f;"})
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-O2", "-fPIC", "a.c", "-o", "a"]
    subprocess.run([*clang, *flags], cwd=root, check=True)
    (loop,) = find_loops(root / "a")
    assert [path.instructions.count("callq rare") for path in loop.paths] == [0, 1]


@pytest.mark.slow
def test_measure_is_given_each_path(llearn, noise):
    text = f"cltq\na: imulq %rax, %rax; decl %ecx; jne a\n{IF_ELSE}"
    with noise.skipping():
        done = llearn("blocks", "measure", "--paths", "--json", stdin=text)
    document = json.loads(done.stdout)
    noise.skip_on_rows([row["error"] for row in document["blocks"]])
    assert [(row["name"], row["path"]) for row in document["blocks"]] == [
        ("a", 1),
        ("top", 1),
        ("top", 2),
    ]
    assert document["loops"][0]["most"] == pytest.approx(3, rel=0.15)
