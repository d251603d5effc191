"""A precompiled header that another compiler made is replaced by the header itself."""

import subprocess

import pytest

from llearn.core import Project
from llearn.core.llvm.compiler import Action, compile_module

FILES = {
    "all.h": "#include <cstdint>",
    "a.cpp": "std::int32_t next(std::int32_t x) { return x + 1; }",
}
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(p CXX)
add_library(p a.cpp)
target_precompile_headers(p PRIVATE all.h)
"""


def failure_of(root, toolchain, scratch):
    (module,) = (m for m in Project.open(root / "compile_commands.json") if m.path == "a.cpp")
    return compile_module(module.at_level("-Oz"), toolchain, Action("test"), scratch).failure


@pytest.mark.parametrize("compiler", ["clang++-22", "g++"])
def test_cmakes_precompiled_header(tree, toolchain, tmp_path, compiler):
    root = tree({**FILES, "CMakeLists.txt": CMAKE})
    configure = f"cmake -DCMAKE_CXX_COMPILER={compiler} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON ."
    subprocess.run(f"{configure} && make", shell=True, cwd=root, check=True)
    assert failure_of(root, toolchain, tmp_path) is None


@pytest.mark.parametrize(
    ("made", "flags"),
    [
        ("all.h.pch", "-include all.h"),
        ("all.h.pch", "-include-pch all.h.pch"),
        ("build/p.pch", "-include-pch build/p.pch"),
        ("build/all.h.gch", "-include build/all.h"),
    ],
)
def test_each_way_to_name_one(tree, toolchain, tmp_path, made, flags):
    commands = {"all.h": f"c++ -x c++-header all.h -o {made}", "a.cpp": f"c++ {flags} -c a.cpp"}
    entries = [{"directory": ".", "file": f, "command": c} for f, c in commands.items()]
    root = tree({**FILES, made: "another compiler's", "compile_commands.json": entries})
    assert failure_of(root, toolchain, tmp_path) is None
