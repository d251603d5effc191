"""Other assemblers' syntax, and the listings of disassemblers and profilers."""

import shutil
import subprocess
from pathlib import Path

import iced_x86 as iced
import pytest

from llearn.blocks import predict_blocks
from llearn.blocks.io.inputs import INPUT_ERROR
from llearn.core import UserError

PASTED = Path(__file__).with_name("pasted")
PRODUCT = "0faf074883c704ffc975f5"


def lines_of(rows):
    assert [row[INPUT_ERROR] for row in rows] == [None] * len(rows)
    return [line for row in rows for line in row["instructions"].splitlines()]


@pytest.mark.parametrize(
    ("name", "cycles"),
    [
        ("comment-like-a-header.s", 4),
        ("end-marker-only.s", 3),
        ("go-objdump.txt", 3),
        ("iaca-markers.s", 3),
        ("nasm.asm", 3),
        ("osaca-markers.s", 2),
        ("perf-annotate.txt", 3),
    ],
)
def test_a_paste_is_one_block_however_it_is_saved(read, name, cycles):
    text = (PASTED / name).read_text()
    (row,) = read(text)
    assert predict_blocks([row["hex"]], "skylake").cycles[0] == pytest.approx(cycles, rel=0.03)
    assert read("\ufeff" + text.replace("\n", " \r\n\r\n")) == [row]


def test_an_msvc_function_is_its_basic_blocks_without_padding(read):
    rows = read((PASTED / "msvc.asm").read_text())
    assert [(row["name"], row["hex"]) for row in rows] == [
        ("product", "b801000000"),
        ("product $LL4@product", "0faf014883c1044881f90001000075f0"),
        ("product", "c3"),
    ]


MSVC = """\
include listing.inc
PUBLIC	?f@@YAHH@Z	; f
EXTRN	__imp_puts:PROC
pdata	SEGMENT
$pdata$f DD imagerel $LN3
pdata	ENDS
_TEXT	SEGMENT
x$ = 8
?f@@YAHH@Z PROC		; f, COMDAT
; 3    : int f(int x) {
  00000	89 4c 24 08	 mov	 DWORD PTR x$[rsp], ecx
  00004	48 8d 0d 00 00
	00 00		 lea	 rcx, OFFSET FLAT:$SG12
  0000b	ff 15 00 00 00
	00		 call	 QWORD PTR __imp_puts
	add	DWORD PTR ?total@@3HA+4, eax ; inc eax
	movsdx	xmm3, QWORD PTR __real@4008000000000000
	mov	eax, DWORD PTR table[rdx+rcx*4]
	mov	rax, QWORD PTR gs:88
	and	eax, 0fH
	call	std::vector<int,int>::size(void)
	rex_jmp	QWORD PTR [rax+8]
$LN9@f:
	DD	$LN4@f
	DB	0
?f@@YAHH@Z ENDP
_TEXT	ENDS
END
"""


def test_a_whole_msvc_listing(read):
    assert lines_of(read(MSVC)) == [
        "movl %ecx, 8(%rsp)",
        'leaq "$SG12"(%rip), %rcx',
        "callq *__imp_puts(%rip)",
        'addl %eax, "?total@@3HA"+4(%rip)',
        'movsd "__real@4008000000000000"(%rip), %xmm3',
        "movl table(%rdx,%rcx,4), %eax",
        "movq %gs:88, %rax",
        "andl $15, %eax",
        'callq "std::vector<int,int>::size(void)"',
        "jmpq *8(%rax)",
    ]


NASM = """\
default rel
%define AT(i) [rdi + 4*i]
%ifidn __OUTPUT_FORMAT__, win64
  %define count rdx
%else
  %define count rsi
%endif
%macro bump 1-2 1
    add %1, %2
%endmacro
struc node
  .next: resq 1
  .value resd 1
endstruc
global sum
section .data
msg db "it's; 100%", 0
section .text
sum:
    mov rax, 0FFh      ; inc rax
    mov ecx, 1010b + 010
    cmp al, ';'
    mov [rdi+LATE], dword 1_0
    movsx rax, dword [rdi+node.value]
    mov rsi, msg
    add [msg+2], al
    movaps xmm0, oword [fs:0x20]
%assign i 0
%rep 2
    add eax, AT(i)
%assign i i+3
%endrep
    times 2 dec count
    bump rbx
    call puts wrt ..plt
    jz .done
.done: ret
table: dd 1, 2, 3
other:
    jz .done
    inc eax
.done: ret
LATE equ 16
"""


def test_a_whole_nasm_file(read):
    rows = read(NASM)
    assert lines_of(rows)[:14] == [
        "movl $255, %eax",
        "movl $20, %ecx",
        "cmpb $59, %al",
        "movl $10, 16(%rdi)",
        "movslq 8(%rdi), %rax",
        "movabsq $msg, %rsi",
        "addb %al, msg+2(%rip)",
        "movaps %fs:32, %xmm0",
        "addl (%rdi), %eax",
        "addl 12(%rdi), %eax",
        "decq %rsi",
        "decq %rsi",
        "addq $1, %rbx",
        "callq puts",
    ]
    assert [row["hex"] for row in rows[1:]] == ["c3", "7402", "ffc0", "c3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('%include "x86inc.asm"\nnop', "%include"),
        ("%rep 4\nnop", "%endrep is missing"),
        ("%macro m 0\nm\n%endmacro\nm", "too much code"),
        ("bits 32\ninc eax", "not for x86-64"),
        (".model flat\nf PROC\ninc eax\nf ENDP", "not for x86-64"),
        ("f PROC\nREPT 4\ninc eax\nENDM\nf ENDP", "REPT"),
        ("a.o:  file format elf64-littleaarch64\n0000000000000000 <f>:", "not for x86-64"),
        ("# OSACA-BEGIN\nnop\n# OSACA-END\n# OSACA-END", "no open region"),
    ],
)
def test_text_that_would_be_misread_is_refused(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


ICC = """\
# mark_description "Intel(R) C Compiler";
	.text
..TXTST0:
       .align    16,0x90
	.globl product
product:
..B1.1:                         # Preds ..B1.0
..___tag_value_product.1:                                       #2.1
        vmovsd    .L_2il0floatpacket.0(%rip), %xmm0             #3.9
        .align    16,0x90
..B1.3:                         # Preds ..B1.3 ..B1.1
        imull     (%rdi), %eax                                  #12.5
..LN4:
        addq      $4, %rdi                                      #11.3[spill]
        decl      %ecx                                          #11.3
        jne       ..B1.3        # Prob 82%                      #11.3
..B1.4:                         # Preds ..B1.3
        ret                                                     #14.1
	.type	product,@function
	.section .rodata, "a"
.L_2il0floatpacket.0:
	.long	0x00000000,0x3ff00000
"""


def test_iccs_output(read):
    rows = read(ICC)
    assert [row["hex"] for row in rows] == ["c5fb100500000000", PRODUCT, "c3"]
    assert rows[1]["name"] == "product ..B1.3"


def test_gnu_macros_and_conditions_are_expanded(read):
    text = ".macro bump r\nincq \\r\n.endm\n/* decq %rax\n*/\n.if 0\ncltq\n.else\ncqto\n.endif\nbump %rbx"
    assert lines_of(read(text)) == ["cqto", "incq %rbx"]


def test_constants_without_a_section_are_no_code(read):
    text = ".LC0:\n.byte 1\n.LC1:\n.quad 5\nf:\nmovaps .LC0(%rip), %xmm0\n.byte 0x66, 0x90"
    assert lines_of(read(text)) == ["movaps .LC0(%rip), %xmm0", "xchgw %ax, %ax"]


def test_a_bad_instruction_spoils_only_its_block(read):
    rows = read("incq %rax\nret\nbogus %rax\nret\n.rept 2\nworse\n.endr\nret\ndecq %rax")
    assert [row["hex"] for row in rows] == ["48ffc0c3", None, None, "48ffc8"]
    assert rows[1][INPUT_ERROR] == "invalid instruction mnemonic 'bogus': bogus %rax"


PERF = {
    "stdio, with source and two events": """\
 Percent         |	Source code & Disassembly of d for anon group { cycles, instructions, branches } (651 samples)
                 : 5    0000000000001130 <product>:
                 : 7    add: for (int i = 0; i < n; i++)
   71.20    1.00 :   1130:   imul   (%rdi),%eax // p.c:8
    0.00    0.00 :   1133:   add    $0x4,%rdi
    0.00    0.00 :   1137:   dec    %ecx
    8.75    0.00 :   1139:   jne    1130 <product>
""",
    "stdio, with counts and bytes": """\
 Samples |	Source code & Disassembly of d for cycles (651 samples, percent: local period)
     600 :   1130:   0f af 07                imul   (%rdi),%eax
       0 :   1133:   48 83 c7 04             add    $0x4,%rdi
       0 :   1137:   ff c9                   dec    %ecx
      51 :   1139:   75 f5                   jne    1130 <product>
""",
    "stdio2": """\
Samples: 631  of event 'cycles', 4000 Hz, Event count (approx.): 157750000, [percent: local period]
product() /home/me/demo
Percent
            0000000000001130 <product>:
            int p,
            and so on
 71.20   0:   imul  (%rdi),%eax
            p *= v[i];
              add   $0x4,%rdi
              dec   %ecx
  8.75      ↑ jne   0
""",
    "the text browser": """\
       │    for (int i = 0; i < n; i++)          ▒
 71.20 │20:┌─→imul   (%rdi),%eax                 ◆
       │   │  add    $0x4,%rdi                   ▒
       │   ├──dec    %ecx
  8.75 │   └──jne    20
""",
}
GO = """\
TEXT main.product(SB) /src/p.go
	for _, x := range v {
  0x401000		0faf07			IMULL 0(DI), AX      // imul (%rdi),%eax
  0x401003		4883c704		ADDQ $0x4, DI        // add $0x4,%rdi
		p *= x
  0x401007		ffc9			DECL CX              // dec %ecx
  0x401009		75f5			JNE 0x401000         // jne 0x401000
"""


@pytest.mark.parametrize("text", [*PERF.values(), GO], ids=[*PERF, "go"])
def test_a_listing_among_source_code(read, text):
    assert [row["hex"] for row in read(text)] == [PRODUCT]


def test_perfs_offsets_fix_the_alignment_only_with_the_functions_address(read):
    loop = " 71.20 │ 420:   dec %ecx\n       │      ↑ jne 420\n"
    assert "line_offset" not in read(loop)[0]
    assert read(f"       │ 0000000000401010 <f>:\n{loop}")[0]["line_offset"] == 0x30


def test_perfs_short_form_of_a_variable(read):
    assert lines_of(read("  3.65 │ add %rax,total+0x8\n       │ incl count")) == [
        "addq %rax, total+8(%rip)",
        "incl count(%rip)",
    ]


@pytest.fixture(scope="module")
def library(toolchain, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "scan.so"
    clang = [toolchain.tool("clang"), *toolchain.host_flags, "-O2", "-g", "-fPIC", "-Iinclude"]
    linking = ["-shared", "-nostdlib", "-fuse-ld=lld", "-o", path]
    subprocess.run([*clang, "src/scan.c", *linking], cwd=example, check=True)
    return path


@pytest.mark.parametrize(
    "command",
    [
        "llvm-objdump -d",
        "llvm-objdump -dS --no-show-raw-insn",
        "objdump -dSl --visualize-jumps=color",
        "objdump -d --no-show-raw-insn",
        "objdump -d --no-show-raw-insn -Mintel",
    ],
)
def test_a_listing_has_the_code_of_its_binary(read, library, toolchain, command):
    def instructions(rows):
        return [
            (instruction.code, len(instruction), instruction.ip % 64)
            for row in rows
            for instruction in iced.Decoder(64, bytes.fromhex(row["hex"]), ip=row["line_offset"])
            if instruction.mnemonic != iced.Mnemonic.NOP
        ]

    name, *options = command.split()
    tool = toolchain.tool(name) if name.startswith("llvm") else shutil.which(name)
    if not tool:
        pytest.skip("GNU objdump is not installed")
    expected = instructions(read(library.read_bytes()))
    assert len(expected) > 50
    assert instructions(read(subprocess.check_output([tool, *options, library]))) == expected
