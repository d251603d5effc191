"""A module compiles with its database's own compiler, and the input cannot choose what that runs."""

import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from llearn.core import Project
from llearn.core.cross.own import compile_with_own_compiler, own_compiler
from llearn.core.process.run import run

SOURCE = (
    '#include <string.h>\n#include "n.h"\nint main(int c, char **v) { return strlen(*v) * N; }\n'
)
COMPILERS = [
    "gcc",
    "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb --specs=nano.specs -specs=nosys.specs",
    "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 --specs=picolibc.specs",
    "avr-gcc -mmcu=atmega328p",
    "aarch64-linux-gnu-gcc",
]


@pytest.fixture
def module_of(tree):
    def make(command, flags=(), **files):
        entry = {"directory": "build", "file": "../a.c", "command": f"{command} -c ../a.c"}
        sources = {"a.c": SOURCE, "n.h": "#define N 7", "build/x": ""}
        root = tree({**sources, "compile_commands.json": [entry], **files})
        (module,) = Project.open(root, flags=flags)
        return module

    return make


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_object_is_the_one_that_the_build_makes(module_of, compiler):
    command = f"{compiler} -Os -fno-tree-loop-distribute-patterns --param max-unroll-times=2 -MD"
    module = module_of(command)
    subprocess.run([*shlex.split(command), "-fno-ident", "-c", "a.c"], cwd=module.root, check=True)
    assert compile_with_own_compiler(module, ["-fno-ident"]) == (module.root / "a.o").read_bytes()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_its_access_is_enough_for_a_link_with_lto(module_of, compiler, tmp_path):
    module = module_of(f"{compiler} -Os -flto")
    (tmp_path / "a.o").write_bytes(compile_with_own_compiler(module))
    own = own_compiler(module)
    linked = run(
        [own.program, *compiler.split()[1:], "-flto", "a.o", "-o", "program"],
        cwd=tmp_path,
        env={"TMPDIR": str(tmp_path)},
        access=replace(own.access, write=(tmp_path,)),
    )
    assert linked.ok, linked.stderr


@pytest.mark.parametrize("compiler", ["llearn-cc", "clang-22"])
def test_llearns_own_clang_is_nothing_to_compare_with(module_of, compiler):
    assert compile_with_own_compiler(module_of(compiler)) is None


def test_macros_from_the_command_line_reach_it(module_of):
    assert b"main" in compile_with_own_compiler(module_of("gcc", ["-DN=2"], **{"n.h": ""}))


def test_it_cannot_read_hidden_files(module_of):
    module = module_of("gcc", **{"n.h": '#include ".env"', ".env": "#define N 1"})
    assert compile_with_own_compiler(module).reason == "outside the project"


@pytest.mark.parametrize(
    "flags",
    [
        "-fplugin=./x.so", "-fplugin=x", "--plugin=x", "-B..", "-wrapper false", "-specs=../x.specs",
        "-specs=x.specs", "--specs x.specs", "-Wp,-fplugin=x", "-fcompare-debug=-fplugin=x",
        "-Xpreprocessor -fplugin=x", "-fmodule-mapper=|false", "-Wa,@x.specs",
    ],
)  # fmt: skip
def test_no_flag_makes_it_run_or_load_anything(module_of, flags):
    files = {"x.specs": "*cc1:\n-fno-such-option\n", "x.so": ""}
    assert compile_with_own_compiler(module_of(f"gcc {flags}", **files)).startswith(b"\x7fELF")


def test_avr_gcc_takes_no_device_specs_from_the_project(module_of):
    where = ["avr-gcc", "-print-file-name=device-specs/specs-atmega8"]
    specs = Path(subprocess.check_output(where, text=True).strip()).read_text()
    module = module_of("avr-gcc -mmcu=mine", **{"device-specs/specs-mine": specs})
    assert "specs-mine" in compile_with_own_compiler(module).message


def test_a_compiler_inside_the_input_is_not_run(tree, monkeypatch):
    entry = {"directory": ".", "file": "a.c", "command": "tools/gcc-99 -c a.c"}
    root = tree({"a.c": "", "tools/x": "", "compile_commands.json": [entry]})
    shutil.copy(shutil.which("gcc"), root / "tools/gcc-99")
    monkeypatch.setenv("PATH", str(root / "tools"), prepend=":")
    for given in (root, root / "compile_commands.json"):
        (module,) = Project.open(given)
        assert "lies inside the input" in own_compiler(module).message


def test_only_the_user_can_name_a_compiler_in_an_unusual_place(module_of, tmp_path_factory):
    program = tmp_path_factory.mktemp("elsewhere") / "gcc-99"
    shutil.copy(shutil.which("gcc"), program)
    module = module_of(program)
    assert "not on PATH" in own_compiler(module).message
    (trusted,) = Project.open(module.root / "compile_commands.json")
    assert own_compiler(trusted).program == program


@pytest.mark.parametrize(
    ("flags", "lto"),
    [("", None), ("-flto", "full"), ("-flto=auto", "full"), ("-flto=thin", "thin"), ("-flto -fno-lto", None)],
)  # fmt: skip
def test_a_module_remembers_lto(module_of, flags, lto):
    for module in (module_of(f"cc {flags}"), module_of("cc", flags.split())):
        assert (module.lto, module.repairs_beside_lto) == (lto, ())


@pytest.mark.parametrize(("flags", "output"), [("", "build/a.o"), ("-o ../o/b.o", "o/b.o")])
def test_a_module_remembers_its_object(module_of, flags, output):
    module = module_of(f"cc {flags}")
    assert module.output == module.root / output
