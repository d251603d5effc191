"""`llearn-cc` in a build for another CPU."""

import pytest

from llearn.core import Project
from llearn.core.llvm.compiler import Action, compile_module

M4 = "-mcpu=cortex-m4 -mthumb --specs=nano.specs -mthumb-interwork -Wa,-adhlns=a.lst"
SOURCE = """#include <stdint.h>
#include <stdio.h>
enum state { IDLE, BUSY };
int_fast8_t get(enum state *s) { return s[1]; }
int main(void) { return printf("%d\\n", (int)sizeof(enum state)) < 0; }
"""
MAKEFILE = "program: a.o empty.o\n\t$(CC) $(CFLAGS) -Wl,--fatal-warnings $^ -lm -o $@\n%.o: %.S\n\t$(CC) $(CFLAGS) -c $<\n"


@pytest.mark.parametrize("target", ["--target=arm-none-eabi", "-target arm-none-eabi"])
def test_a_bare_metal_target_gives_no_warning(tree, shell, target):
    root = tree({"a.c": "int f(void) { return 1; }"})
    assert shell(f"llearn-cc {target} -mcpu=cortex-m4 -Werror -c a.c", root).stderr == ""


@pytest.mark.parametrize(
    ("gcc", "flags"),
    [
        ("arm-none-eabi-gcc", M4),
        ("riscv64-unknown-elf-gcc", "-march=rv32imc -mabi=ilp32 --specs=picolibc.specs"),
        ("avr-gcc", "-mmcu=atmega328p -mcall-prologues"),
        ("aarch64-linux-gnu-gcc", "-fconserve-stack"),
    ],
)
def test_it_makes_the_object_that_llearn_makes_of_the_gccs_database(
    tree, shell, toolchain, tmp_path, gcc, flags
):
    root = tree({"a.c": SOURCE})
    command = f"llearn-cc {flags} -Os -Wall -Wlogical-op -Werror -c a.c"
    env = {"LLEARN_LIKE": gcc, "LLEARN_RECORD": str(root / "compile_commands.json")}
    assert shell(command, root, **env).stderr == ""
    (module,) = Project.open(root)
    assert module.own.program.name == gcc
    compiled = compile_module(module, toolchain, Action("test"), tmp_path)
    assert compiled.output.read_bytes() == (root / "a.o").read_bytes()


@pytest.mark.parametrize(("lto", "policy"), [("", "size"), ("-flto", "")])
@pytest.mark.parametrize(
    ("gcc", "flags", "emulator", "enum_bytes"),
    [
        ("arm-none-eabi-gcc", "-mcpu=cortex-a7 --specs=rdimon.specs", "qemu-arm", "1"),
        ("aarch64-linux-gnu-gcc", "-static", "qemu-aarch64", "4"),
    ],
)
def test_a_makefile_for_gcc_builds_a_program_that_runs(
    tree, shell, gcc, flags, emulator, enum_bytes, lto, policy
):
    stack_note = '.section .note.GNU-stack,"",%progbits\n'
    root = tree({"a.c": SOURCE, "empty.S": stack_note, "Makefile": MAKEFILE})
    env = {"LLEARN_LIKE": gcc, "LLEARN_POLICY": policy}
    assert shell(f"make CC=llearn-cc CFLAGS='{flags} -Os {lto}'", root, **env).stderr == ""
    assert shell(f"{emulator} program", root).stdout.strip() == enum_bytes


def test_cmake_takes_it_for_a_cross_compiler(tree, shell):
    project = "cmake_minimum_required(VERSION 3.16)\nproject(p C CXX ASM)\nadd_executable(p a.c)\nadd_library(q b.cpp)"
    root = tree({"a.c": SOURCE, "b.cpp": "#include <array>", "CMakeLists.txt": project})
    flags = f"{M4} --specs=nosys.specs"
    env = {"CC": "llearn-cc", "CXX": "llearn-c++", "CFLAGS": flags, "CXXFLAGS": flags}
    options = "-DCMAKE_SYSTEM_NAME=Generic -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"
    command = f"cmake {options} . && make && arm-none-eabi-readelf -A p"
    assert "v7E-M" in shell(command, root, LLEARN_LIKE="arm-none-eabi-gcc", **env).stdout


def test_the_gcc_answers_questions(shell, tmp_path):
    question = f"{M4} -print-libgcc-file-name"
    ours = shell(f"llearn-cc {question}", tmp_path, LLEARN_LIKE="arm-none-eabi-gcc")
    assert ours.stdout == shell(f"arm-none-eabi-gcc {question}", tmp_path).stdout


@pytest.mark.parametrize(
    ("gcc", "flag", "cause"),
    [
        ("absent-gcc", "", "not installed"),
        ("arm-none-eabi-gcc", "-specs=my.specs", "own specs"),
        ("arm-none-eabi-gcc", "-fplugin=check.so", "plugin for GCC"),
    ],
)
def test_what_cannot_be_imitated_is_an_error(tree, shell, gcc, flag, cause):
    done = shell(f"llearn-cc {flag} -c a.c", tree({"a.c": ""}), status=2, LLEARN_LIKE=gcc)
    assert cause in done.stderr


def test_a_build_that_looks_for_gccs_plugin_headers_finds_none(shell, tmp_path):
    question = "llearn-cc -print-file-name=plugin/include/gcc-plugin.h"
    answer = shell(question, tmp_path, LLEARN_LIKE="arm-none-eabi-gcc").stdout
    assert answer == "plugin/include/gcc-plugin.h\n"


@pytest.mark.parametrize("lto", ["", "-flto"])
def test_firmware_with_its_own_memcpy_links_without_a_library(tree, shell, lto):
    files = {
        "a.c": 'struct S { int v[99]; } a, b; void _start(void) { asm volatile("" :: "r"(&a), "r"(&b) : "memory"); a = b; }',
        "copy.c": "void *memcpy(void *to, const void *from, unsigned n) { while (n--) ((volatile char *)to)[n] = ((char *)from)[n]; return to; }",
    }
    command = f"llearn-cc -mcpu=cortex-m4 -mthumb -Os {lto} -nostdlib a.c copy.c && arm-none-eabi-nm a.out"
    assert " memcpy" in shell(command, tree(files), LLEARN_LIKE="arm-none-eabi-gcc").stdout
