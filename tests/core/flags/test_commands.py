"""A compile command means what it means to its compiler."""

import importlib.util
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.core import Project, UserError
from llearn.core.flags.options import INPUT, TABLE, parse
from llearn.core.flags.reduce import reduce_flags
from llearn.core.flags.response_files import expand_response_files

OPTIONS_HEADER = Path("/usr/lib/llvm-22/include/clang/Options/Options.inc")
ROWS = [line.split("\t") for line in Path(TABLE).read_text().splitlines()]


@pytest.fixture
def module_of(tree):
    def make(command, flags=(), **files):
        entry = {"directory": "build", "file": "../a.c", "command": f"{command} -c ../a.c"}
        root = tree({"a.c": "", "build/x": "", "compile_commands.json": [entry], **files})
        (module,) = Project.open(root, flags=flags)
        return module

    return make


def test_the_table_is_that_of_clangs_header():
    if not OPTIONS_HEADER.exists():
        pytest.skip("libclang-22-dev is not installed")
    script = Path(__file__).parents[3] / "benchmarks/clang_options.py"
    spec = importlib.util.spec_from_file_location("clang_options", script)
    spec.loader.exec_module(generator := importlib.util.module_from_spec(spec))
    assert generator.table_of(OPTIONS_HEADER.read_text()) == Path(TABLE).read_text()


def test_clang_takes_the_same_words_for_inputs(toolchain, tmp_path):
    stops_the_driver = re.compile(
        r"--?(print|dump|help|version|config|autocomplete|cc1|ccc-|$)|--driver|.*working-dir|-Xarch|-x|--language"
    )
    options = [row[0] for row in ROWS if "driver" in row[3] and not stops_the_driver.match(row[0])]
    words = [
        w for n, option in enumerate(options) for w in (option, *(f"in{n}{c}.c" for c in "abcd"))
    ]
    said = subprocess.run(
        [toolchain.tool("clang"), "-###", *words], cwd=tmp_path, capture_output=True, text=True
    )
    inputs = re.findall(r"no such file or directory: '(in\w+\.c)'", said.stderr)
    assert len(inputs) > 3 * len(options)
    assert set(inputs) == {argument.value for argument in parse(words) if argument.option is INPUT}


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("/opt/bin/llearn-cc -DFAST -Iport/gcc", "-DFAST -Ibuild/port/gcc"),
        ("clang -mthread-model posix -DX", "-mthread-model posix -DX"),
        ("cc --include x --define-macro A=1 --include-directory=.. --optimize=2", "-include build/x -DA=1 -I. -O2"),
        ("env LANG=C ccache /usr/bin/x86_64-linux-gnu-gcc-12 -O", "-O1"),
        ("x86_64-linux-android21-clang", "--target=x86_64-linux-android21"),
        ("cc -Wp,-U_FORTIFY_SOURCE,-DX=3 -Wp,-MD,x.d", "-Xpreprocessor -U_FORTIFY_SOURCE -Xpreprocessor -DX=3"),
        ("cc -fprofile-use", "-fprofile-instr-use=build/default.profdata"),
        ("gcc -aux-info a.txt -dumpbase a.c -DX", "-DX"),
        ("cc '-DA=1\n2'", "-D 'A=1\n2'"),
    ],
)  # fmt: skip
def test_options_and_targets_are_read_as_clang_reads_them(module_of, command, arguments):
    module = module_of(command)
    assert (module.arguments, module.repairs, module.refusal) == (shlex.split(arguments), (), None)


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("avr-gcc -mmcu=atmega328p", "avr"),
        ("x86_64-w64-mingw32-gcc-posix", "x86_64-w64-mingw32"),
        ("riscv64-unknown-elf-gcc-13.2.0.exe", "riscv64-unknown-elf"),
    ],
)
def test_a_cross_gccs_name_gives_the_target(module_of, command, target):
    module = module_of(command)
    assert (module.arguments[0], module.repairs) == (f"--target={target}", ())


def test_a_configuration_file_goes_before_the_command(module_of):
    files = {"cfg/a.cfg": "# -DCOMMENT\n-O1 -I<CFGDIR>/inc \\\n @b.cfg", "cfg/b.cfg": "-DB"}
    assert module_of("clang -O2 --config=../cfg/a.cfg", **files).flags == (
        "-O1",
        "-Icfg/inc",
        "-DB",
        "-O2",
    )


@pytest.mark.parametrize(
    "flags",
    [
        "-Xclang -fpass-plugin=./x.so", "-Xclang -load -Xclang x.so", "-Xclang=-fpass-plugin=x.so",
        "-Wp,-load,x.so", "-Xpreprocessor -fpass-plugin=x.so", "-mllvm -load=x.so", "-mllvm=--load=x.so",
        "-Xclang -mllvm -Xclang -load=x.so", "-Xarch_host -fplugin=x.so", "-Xarch_x86_64 -fplugin=x.so",
        "-Xclang=@x", "-D@x", "'-Wno-x\n-fplugin=x.so'", "-flto=thin", "--coverage", "-specs=nano.specs",
    ],
)  # fmt: skip
def test_a_flag_that_cannot_be_used_is_dropped_and_recorded(module_of, flags):
    module = module_of(f"clang {flags} -DX")
    assert module.flags == ("-DX",)
    assert [repair.split()[0] for repair in module.repairs] == ["drop"]


@given(
    st.lists(
        st.sampled_from(
            [
                *(row[0] for row in ROWS if re.search("load|plugin|-X|-Wp|mllvm", row[0])),
                "x.so",
                "-I",
                "@x",
            ]
        ),
        max_size=6,
    )
)
def test_no_mixture_of_options_keeps_a_plugin(words):
    try:
        kept = reduce_flags(list(parse(words)), Path("/a"), Path("/a")).kept
    except ValueError:
        return
    again = reduce_flags(
        list(parse(word for flag in kept for word in flag.split("\n", 1))), Path("/a"), Path("/a")
    )
    assert (again.kept, again.dropped) == (kept, ())
    kept_words = [word for flag in kept for word in flag.split("\n", 1)]
    assert not any(word.startswith("@") for word in kept_words)
    assert not any(flag.startswith(("-fplugin=", "-fpass-plugin=")) for flag in kept)


@given(st.lists(st.text("a \"'\\\n", min_size=1, max_size=5), max_size=4))
def test_a_response_file_is_split_as_gcc_quotes_it(tmp_path_factory, words):
    folder = tmp_path_factory.mktemp("response")
    (folder / "args").write_text(" ".join(re.sub(r"\W", r"\\\g<0>", word) for word in words))
    assert list(expand_response_files(["@args"], folder)) == words


@pytest.mark.parametrize("command", ["nvcc -ccbin g++", "ccache sdcc", "cl.exe /O2", "emcc"])
def test_an_unknown_compiler_is_refused_unless_the_user_names_its_target(module_of, command):
    assert module_of(command).refusal.reason == "unknown compiler"
    assert module_of(command, flags=["--target=wasm32"]).refusal is None


@pytest.mark.parametrize("flags", [["O2"], ["-I"], ["-x", "c++"]])
def test_what_is_no_flag_is_refused(example, flags):
    with pytest.raises(UserError, match="--flags"):
        Project.open(example, flags=flags)
