"""Flags are obeyed, recorded as dropped, or refused."""

import os
import subprocess

import pytest

from llearn.core import UserError
from llearn.corpus import Corpus

ADD = "int add(int a, int b) { return a + b; }\n"


def database(command):
    return {
        "a.c": ADD,
        "compile_commands.json": [
            {"directory": ".", "file": "a.c", "command": f"{command} -c a.c"}
        ],
    }


@pytest.mark.parametrize(
    ("command", "triple"),
    [
        ("avr-gcc -mmcu=atmega328p", "avr"),
        ("x86_64-w64-mingw32-clang", "x86_64-w64-windows-gnu"),
        ("arm-none-eabi-gcc -mcpu=cortex-m4", "thumbv7em-unknown-none-eabi"),
    ],
)
def test_a_cross_compiler_gives_its_targets_ir(tree, build, command, triple):
    assert f'target triple = "{triple}"' in build(tree(database(command)))[1]["a.c"]["IR_Original"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("nios2-elf-gcc", "missing compiler"),
        ("nios2-elf-clang", "unknown target"),
        ("cc -mcpu=cortex-m4 -mthumb", "unknown target"),
        ("cc -march=armv8-a", "unknown target"),
        ("xc8 -O2", "unknown compiler"),
    ],
)
def test_an_unknown_target_is_never_the_host(tree, build, command, reason):
    assert build(tree(database(command)))[0].failures == {reason: 1}


@pytest.mark.parametrize("flag", ["-O0", "-g"])
def test_a_flag_that_no_pair_can_have_is_refused(tree, build, flag):
    with pytest.raises(UserError, match=flag):
        build(tree({"a.c": ADD}), flags=[flag])


def test_another_language_obeys_records_or_refuses_each_flag(tree, build, needs):
    needs("Fortran")
    root = tree({"a.F90": "integer function f()\n  f = N\nend function\n"})
    row = build(root, flags=["-DN=42", "-std=c11"])[1]["a.F90"]
    assert ("ret i32 42" in row["IR_Original"], row["repairs"]) == (True, ["drop -std=c11"])
    summary, _ = build(root, flags=["--target=aarch64-linux-gnu"])
    (failure,) = Corpus(summary.folder).failures()
    assert "--target=aarch64-linux-gnu" in failure.message


def test_other_commands_say_which_flags_they_left_out(tree, llearn, tmp_path):
    root = tree(database("gcc -O2 -flto -fconserve-stack"))
    done = llearn("blocks", "extract", root, "-o", tmp_path / "blocks")
    assert "-flto (1), -fconserve-stack (1)" in done.stderr
    for command in ("policy trace", "policy tune --goal=size --compiles=2"):
        done = llearn(*command.split(), root, "-o", tmp_path / command)
        assert "uses -flto, but this is without it" in done.stderr
        assert "files: -fconserve-stack (1)." in done.stderr


def test_a_script_gives_its_row_with_the_toolchains_bare_clang(
    tree, build, toolchain, tmp_path, monkeypatch
):
    source = '#include <stddef.h>\n#include <stdio.h>\n#include "n.h"\nconst char *f(void) { puts(N); return __FILE__; }'
    tree({"n.h": "#define N __FILE__"}, "home/ann/include")
    monkeypatch.setenv("HOME", str(tmp_path / "home/ann"))
    root = tree({"a.c": source})
    row = build(root, flags=[f"-I{tmp_path}/home/ann/include"])[1]["a.c"]
    assert "ann" not in repr(row)
    env = os.environ | {"PATH": f"{toolchain.prefix}/bin:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(["sh", "-c", row["script"]], cwd=root, env=env, text=True)
        == row["IR_Original"]
    )
