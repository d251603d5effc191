import contextlib
import csv
import json
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.blocks import Predictor, find_model, predict_table, read_blocks
from llearn.blocks.io.tables import SUFFIXES, write_table
from llearn.core import UserError

ADD, MULTIPLY = "4801d8", "480fafc0"
LOOP = "4883c0014839c275f7"


@pytest.mark.parametrize(
    "text",
    [
        ".L3:\n\taddq\t$1, %rax  # step\n\t.loc 1 2 3\n.Ltmp1:\n\tcmpq %rax, %rdx\n\tjne .L3\n",
        "\ufeff1: add $1,%rax; cmp %rax,%rdx; jnz 1b\r\n",
        ".intel_syntax noprefix\nagain: add rax, 1 ; add one to rax\n cmp rdx, rax\n jne again",
        "top: add rax, 1; cmp rdx, rax; jnz top",
        "```asm\nf(long, long):\n.LBB0_1:\n ADD RAX, 1\n CMP RDX, RAX\n JNE .LBB0_1\n```",
        "0000000000001130 <f>:\n    1130:\t48 83 c0 01          \tadd    $0x1,%rax\n"
        "    1134:\t48 39 c2             \tcmp    %rax,%rdx\n    1137:\t75 f7                \tjne    1130 <f>\n",
        "    1130:      \taddq\t$0x1, %rax\n    1134:      \tcmpq\t%rax, %rdx\n    1137:      \tjne\t0x1130 <f>\n",
        "=> 0x0000555555555130 <+0>:\tadd    rax,0x1\n   0x0000555555555134 <+4>:\tcmp    rdx,rax\n"
        "   0x0000555555555137 <+7>:\tjne    0x555555555130 <f>\n",
        "nop\n# LLVM-MCA-BEGIN hot\n1: addq $1, %rax\ncmpq %rax, %rdx\njne 1b\n# LLVM-MCA-END\nret",
    ],
)  # fmt: skip
def test_one_loop_however_it_is_written(read, text):
    assert [row["hex"] for row in read(text)] == [LOOP]


def test_a_listings_wrapped_bytes_are_joined(read):
    text = "   0:\t48 b8 88 77 66 55 44 \tmovabs $0x1122334455667788,%rax\n   7:\t33 22 11 \n"
    assert [row["hex"] for row in read(text)] == ["48b88877665544332211"]


@pytest.mark.parametrize("syntax", ["att", "intel"])
def test_a_compilers_whole_output_becomes_its_blocks(read, example, toolchain, syntax):
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-O2", "-g", "-S", f"-masm={syntax}"]
    rows = read(subprocess.check_output([*clang, "-Iinclude", "src/scan.c", "-o-"], cwd=example))
    assert all(row["hex"] for row in rows)
    chase = [row["instructions"] for row in rows if row["name"].startswith("sum_list .L")]
    assert "addq 8(%rdi), %rax\nmovq (%rdi), %rdi\ntestq %rdi, %rdi\njne .-10" in chase


def test_regions_may_overlap(read):
    text = "# LLVM-MCA-BEGIN a\nnop\n# LLVM-MCA-BEGIN b\ncltq\n# LLVM-MCA-END a\ncqto\n# LLVM-MCA-END b"
    assert [(row["name"], row["hex"]) for row in read(text)] == [("a", "904898"), ("b", "48984899")]


@pytest.mark.parametrize(
    "text",
    [
        "0090,25\n1e10,1498\n",
        'Hex,Cycles\r\n0090,25\r\n\r\n,\r\n"1e10","1,498"\r\n',
        "\ufeffMeasured on Monday\n\nhex;cycles\n0090;25,0\n1e10;1.498,0\n",
        "hex\tcycles float64 8 98.2k\n0090\t25\n1e10\t1,498\n",
        '{"HEX": "0090", "cycles": 25}\n\n{"HEX": "1e10", "cycles": 1498}\n',
    ],
)
def test_one_table_however_it_is_saved(read, text):
    assert read(text) == [{"hex": "0090", "cycles": 25}, {"hex": "1e10", "cycles": 1498}]


def test_an_ambiguous_number_is_named(read):
    with pytest.raises(UserError, match=r"1\.498"):
        read("hex;cycles\n90;1.498\n")


def test_a_paste_that_lost_its_newlines(read):
    cell = "cmpw $398, %bp # imm = 0x18E lock cmpxchgb %cl, 16(%rdi) cltq sarq %rbp"
    assert read(f"instructions\tcycles\n{cell}\t1\n")[0]["hex"] == "6681fd8e01f00fb04f10489848d1fd"


def test_rows_order_and_columns_are_kept_and_a_bad_row_gets_its_own_error(tree, toolchain):
    cells = ["imulq %rax, %rax", "bogus %rax", "addq %rbx, %ra...", "", "add rax, rbx"]
    rows = [{"id": f"00{n}", "instructions": cell, "cycles": 7} for n, cell in enumerate(cells)]
    root = tree({"in.jsonl": "\n".join(map(json.dumps, rows))})
    parts = read_blocks(root / "in.jsonl", llvm=toolchain)
    predict_table(parts, root / "out.parquet", Predictor(find_model("skylake")))
    written = pq.read_table(root / "out.parquet")
    assert written.select(["id", "instructions", "cycles"]).to_pylist() == rows
    multiply, *failed, add = written["predicted_cycles"].to_pylist()
    assert ((multiply, add), failed) == (pytest.approx((300, 100), rel=0.05), [None] * 3)
    assert written["error"].to_pylist() == [
        None,
        "invalid instruction mnemonic 'bogus': bogus %rax",
        "the text is cut off with ...",
        "no code",
        None,
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(notes=st.lists(st.text('aé ,;\t"\n0', min_size=1).map("x{}".format), min_size=1, max_size=5))
def test_what_is_written_reads_back(read, tmp_path_factory, suffix, notes):
    table = pa.table({"hex": ["0090"] * len(notes), "note": notes, "cycles": [99.5] * len(notes)})
    path = tmp_path_factory.getbasetemp() / f"written{suffix}"
    write_table([table], path)
    assert read(path.read_bytes()) == table.to_pylist()


def test_a_spreadsheet_takes_no_text_for_a_formula(tmp_path):
    write_table([pa.table({"name": ["=cmd()", "-[A b]", "-1.5", "f"]})], tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=cmd()", "'-[A b]", "-1.5", "f"]


FRAGMENTS = [*'ab09 \t\n,;:."#%$([{', "nop", "jne ", "hex", "LLVM-MCA-END", "rax"]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_any_text_gives_rows_or_a_message(read, text):
    with contextlib.suppress(UserError):
        assert all("hex" in row for row in read(text))


def test_bytes_need_no_llvm(llearn, tmp_path):
    bare = {"PATH": "/nowhere", "XDG_DATA_HOME": str(tmp_path), "LLEARN_LLVM": ""}
    done = llearn(
        "blocks",
        "predict",
        "-",
        "-mcpu=haswell",
        "-march=x86-64",
        "--json",
        stdin=f"{ADD}\n{MULTIPLY}\n",
        **bare,
    )
    document = json.loads(done.stdout)
    assert (document["cpu"], document["memory"]) == ("haswell", "distinct")
    assert [row["cycles_per_iteration"] for row in document["blocks"]] == pytest.approx(
        [1, 3], rel=0.05
    )
    assert "llearn setup" in llearn("blocks", "predict", stdin="nop", status=2, **bare).stderr


def test_one_function_of_an_elf_file(tree, toolchain, llearn):
    root = tree({"a.c": "int one(void) { return 1; }\nint square(int x) { return x * x; }"})
    subprocess.run([toolchain.tool("clang"), "-O2", "-c", "a.c"], cwd=root, check=True)
    assert "imull" in llearn("blocks", "predict", root / "a.o", "--function=square").stdout
    assert "square" in llearn("blocks", "predict", root / "a.o", "--function=squ", status=2).stderr
