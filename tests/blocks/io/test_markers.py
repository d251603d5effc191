"""Marked regions, and the alignment of blocks."""

import subprocess

import pytest

from llearn.blocks import extract_binary, read_blocks
from llearn.core import UserError

BODY = "imull (%rdi), %eax\naddq $4, %rdi\ndecl %ecx\njne top\n"
INTEL_BODY = "imul eax, [rdi]\nadd rdi, 4\ndec ecx\njne top\n"
PRODUCT = "0faf074883c704ffc975f5"
START, END = (f"movl ${number}, %ebx\n.byte 100\n.byte 103, 144\n" for number in (111, 222))
# A marker written in C is inside the loop, below its label.
MARKED = f".type f, @function\nf: movl $1, %eax\ntop:\n{START}{BODY}{END}ret\n"


@pytest.fixture(scope="module")
def assembled(toolchain):
    llvm_mc = [toolchain.tool("llvm-mc"), "-triple=x86_64-linux-gnu", "-filetype=obj"]
    return lambda text: subprocess.check_output(llvm_mc, input=text.encode())


@pytest.mark.parametrize(
    "text",
    [
        MARKED,
        f"cltq\n{START}# LLVM-MCA-BEGIN\n# OSACA-BEGIN\ntop:\n{BODY}# OSACA-END\n# LLVM-MCA-END\n{END}",
        f"cltq\n# OSACA-BEGIN\n{START}.p2align 4\ntop:\n{BODY}{END}# OSACA-END\n",
        f"cltq\ntop:\n// OSACA-BEGIN\n{BODY}// OSACA-END\nret",
        f"cdqe\ntop: mov ebx, 111\ndb 0x64, 0x67, 0x90\n{INTEL_BODY}mov ebx, 222\ndb 64h, 67h, 90h",
        f"f PROC\ntop:\nmov BYTE PTR gs:111, 111\n{INTEL_BODY}mov BYTE PTR gs:222, 222\nret 0\nf ENDP",
        f"section .text\ncdqe\n; OSACA-BEGIN\ntop:\n{INTEL_BODY}; OSACA-END\nret",
    ],
)
def test_only_the_marked_loop_is_read(read, text):
    assert [row["hex"] for row in read(text)] == [PRODUCT]


def test_byte_markers_in_an_object_and_its_listings(read, assembled, toolchain, tmp_path):
    (tmp_path / "a.o").write_bytes(assembled(MARKED))
    objdump = [toolchain.tool("llvm-objdump"), "-d", tmp_path / "a.o"]
    listings = [subprocess.check_output(objdump + flags) for flags in ([], ["--no-show-raw-insn"])]
    for content in (assembled(MARKED), *listings):
        assert [row["hex"] for row in read(content)] == [PRODUCT]


def test_a_marker_without_a_partner_is_named(toolchain, tmp_path):
    (tmp_path / "a.s").write_text(f"{START}ret\ncltq")
    parts = read_blocks(tmp_path / "a.s", llvm=toolchain)
    assert sum(part.num_rows for part in parts) == 2
    assert parts.notes == {"An IACA marker has no partner in its function, and marks nothing."}


def test_an_arm_above_the_start_marker_is_found_or_named(read, assembled, toolchain, tmp_path):
    loop = (
        "jmp top\narm: cltq\nnext: decl %ecx\nje out\ntop:\n{}js arm\ncqto\njmp next\nout:\n{}ret"
    )
    for content in (loop.format(START, END), assembled(loop.format(START, END))):
        assert [row["hex"] for row in read(content)] == [
            "4898" "ffc9" "7402" "78f8",
            "ffc9" "7406" "7804" "4899" "ebf6",
        ]  # fmt: skip
    (tmp_path / "a.s").write_text(loop.format("# OSACA-BEGIN\n", "# OSACA-END\n"))
    parts = read_blocks(tmp_path / "a.s", llvm=toolchain)
    assert sum(part.num_rows for part in parts) == 1
    assert parts.notes == {"A marked loop has blocks outside its markers, which are left out."}


def test_regions_may_use_the_same_label(read):
    text = f"# LLVM-MCA-BEGIN a\ntop:\n{BODY}# LLVM-MCA-END\n# LLVM-MCA-BEGIN b\ntop:\n{BODY}"
    assert [(row["name"], row["hex"]) for row in read(text)] == [("a", PRODUCT), ("b", PRODUCT)]


@pytest.mark.parametrize(
    ("above", "line_offset"),
    [
        (".p2align 6\n.nops 29", 29),
        (".balign 32\n.skip 3, 0x90", 3),
        (".p2align 6\n.nops 70\n.p2align 4", 16),
        (".p2align 4\n.nops 29", None),
        (".p2align 6,,10", None),
        (".p2align 6\n.zero 4", None),
    ],
)
def test_an_alignment_directive_fixes_the_offset_in_a_line(read, above, line_offset):
    (row,) = read(f"{above}\ntop:\n{BODY}")
    assert (row["hex"], row.get("line_offset")) == (PRODUCT, line_offset)


@pytest.mark.parametrize(("power", "offsets"), [(4, [None, None]), (5, [0, 3])])
def test_an_objects_section_must_be_aligned_to_32(assembled, read, tmp_path, power, offsets):
    (tmp_path / "a.o").write_bytes(assembled(f".p2align {power}\ncltq\nret\ntop:\n{BODY}"))
    extract_binary(tmp_path / "a.o", tmp_path / "a.csv")
    assert [row["line_offset"] for row in read((tmp_path / "a.csv").read_bytes())] == offsets


def test_only_a_listing_of_linked_code_fixes_the_offset(read):
    line = "    {:x}:\t48 98\tcltq\n"
    assert read(line.format(0x401135))[0]["line_offset"] == 0x35
    assert "line_offset" not in read(line.format(0x35))[0]
    assert "line_offset" not in read("a.o:  file format elf64-x86-64\n" + line.format(0x1135))[0]


@pytest.mark.parametrize("cell", ["near the top", "64", "1.5"])
def test_a_line_offset_that_cannot_be_one_is_refused(read, cell):
    with pytest.raises(UserError, match="line_offset"):
        read(f"hex,line_offset\n90,{cell}\n")
