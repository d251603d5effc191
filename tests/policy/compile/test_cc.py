import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.core import Project, UserError
from llearn.policy import Policy

BUILDS = {
    "make": ({"Makefile": "all: main.o library.o\n\t$(CC) -o program $^\n"}, "make -j2"),
    "cmake": (
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(p C CXX)\nadd_executable(program main.c library.c)"
        },
        "cmake . && make -j2",
    ),
    "autoconf": (
        {
            "configure.ac": "AC_INIT([p], [1])\nAC_PROG_CC\nAC_CHECK_FUNCS([memset])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
            "Makefile.in": "CC = @CC@\nCFLAGS = @CFLAGS@\nall: main.o library.o\n\t$(CC) -o program $^\n",
        },
        "autoconf && ./configure && make -j2",
    ),
}


@pytest.mark.parametrize("system", BUILDS)
def test_it_stands_in_for_a_compiler_and_records_the_build(system, small, tree, shell, tmp_path):
    if not shutil.which(system):
        pytest.skip(f"{system} is not installed")
    files, command = BUILDS[system]
    tree(files)
    database = tmp_path / "compile_commands.json"
    env = {"CC": "llearn-cc", "CXX": "llearn-c++", "CFLAGS": "-Oz", "LLEARN_POLICY": "size"}
    assert "warning" not in shell(command, small, LLEARN_RECORD=str(database), **env).stderr
    shell("touch main.c && make", small, LLEARN_RECORD=str(database), **env)
    assert [(m.path, m.level) for m in Project.open(database)] == [
        ("library.c", "-Oz"),
        ("main.c", "-Oz"),
    ]
    shell("llearn-cc -Oz main.c library.c -o plain", small)
    assert shell("./program", small).stdout == shell("./plain", small).stdout


def test_without_a_policy_it_is_clang_and_with_one_it_is_clang_with_the_flags(
    small, shell, llearn, toolchain
):
    flags = llearn("policy", "flags", "size").stdout.strip()
    clang = toolchain.tool("clang")
    shell(
        f"{clang} {' '.join(toolchain.host_flags)} -Oz -c library.c -o a; llearn-cc -Oz -c library.c -o b",
        small,
    )
    shell(
        f"{clang} {flags} -Oz -c library.c -o c; LLEARN_POLICY=size llearn-cc -Oz -c library.c -o d",
        small,
    )
    a, b, c, d = ((small / name).read_bytes() for name in "abcd")
    assert a == b != c == d


def test_cxx_and_assembly_build_under_a_policy(tree, shell):
    source = '#include <string>\nint main() { try { throw std::string("x"); } catch (...) { return 0; } }'
    root = tree({"a.cpp": source, "b.s": "nop\n.section .note.GNU-stack\n"})
    assert not shell(
        "llearn-c++ -Werror -Oz a.cpp b.s && ./a.out", root, LLEARN_POLICY="size"
    ).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-O2 -flto", "-Oz or -Os"),
        ("-O2", "-Oz or -Os"),
        ("", "-O0"),
        ("-Oz --target=powerpc64le-linux-gnu", "not trained for powerpc64le"),
    ],
)
def test_a_mode_in_which_a_policy_does_nothing_is_reported(small, shell, flags, words):
    assert words in shell(f"llearn-cc {flags} -c library.c", small, LLEARN_POLICY="size").stderr


def test_a_policy_for_another_llvm_or_a_missing_one_stops_the_build(small, shell, tmp_path):
    Policy("size", "22.0.9", [{"file": "main.c"}]).save(path := tmp_path / "p.json")
    assert "22.0.9" in shell("llearn-cc -Oz -c main.c", small, LLEARN_POLICY=str(path)).stderr
    Policy("size", "19.1.0", []).save(path)
    assert "LLVM 19" in shell("llearn-cc -c main.c", small, 2, LLEARN_POLICY=str(path)).stderr
    assert "no policy" in shell("llearn-cc -c main.c", small, 2, LLEARN_POLICY="gone.json").stderr


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["1", "*", "x"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["inline", "allocate", "choose_recipe", "forest", "recipe", "*"]), inner
        )
    ),
)


@given(JSON)
def test_any_plan_loads_or_is_refused(tmp_path_factory, plan):
    path = tmp_path_factory.mktemp("policy") / "p.json"
    path.write_text(
        json.dumps({"format": 1, "goal": "size", "llvm": "22", "provenance": {}, "plans": [plan]})
    )
    try:
        policy = Policy.load(path)
    except UserError:
        return
    policy.save(path)
    assert Policy.load(path) == policy
