import json
import shlex
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llearn.core import Module, Project, UserError
from llearn.core.store.ledger import file_stem


def only_module(tree, command, **files):
    entry = {"directory": "build", "file": "../src/a.c", "command": command}
    root = tree({"src/a.c": "", "build/.keep": "", "compile_commands.json": [entry], **files})
    (module,) = Project.open(root).modules
    return module


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("cc -c ../src/a.c -o a.o -O1 -DX=1 -D Y", "-O1 -DX=1 -DY"),
        (
            "ccache gcc-12 -I ../include -I. -isystem /usr/x -c ../src/a.c",
            "-Iinclude -Ibuild -isystem/usr/x",
        ),
        ("/bin/sh ../libtool --tag=CC --mode=compile gcc -fPIC -c ../src/a.c", "-fPIC"),
        ("cc -MD -MF a.d -MT a.o -Wp,-MMD,b.d -save-temps -ftime-trace --coverage ../src/a.c", ""),
        (
            "cc -Wall -Werror -Wno-int-conversion -flto=thin -lm -L . ../src/a.c",
            "-Wno-int-conversion",
        ),
        ("arm-none-eabi-clang -mthumb ../src/a.c", "--target=arm-none-eabi -mthumb"),
        (
            "clang -mllvm -inline-threshold=9 -Xclang -include-pch -Xclang p.pch",
            "-mllvm -inline-threshold=9",
        ),
        (
            """cc '-DNAME="two words"' -include stdio.h""",
            """'-DNAME="two words"' -include stdio.h""",
        ),
    ],
)
def test_a_command_is_reduced_to_what_affects_code(tree, command, arguments):
    module = only_module(tree, command)
    assert (module.path, module.arguments) == ("src/a.c", shlex.split(arguments))


def test_response_files_are_read(tree):
    files = {"build/outer": "-DA @inner", "build/inner": "-I '../my include'\r\n"}
    assert only_module(tree, "cc @outer ../src/a.c", **files).arguments == ["-DA", "-Imy include"]


@pytest.mark.parametrize(
    ("command", "language"), [("g++ a.c", "C++"), ("cc -x c++ a.c", "C++"), ("cc a.c", "C")]
)
def test_the_command_decides_the_language(tree, command, language):
    assert only_module(tree, command).language == language


def test_a_database_keeps_repeats_and_counts_other_languages(tree):
    names = ["lib/a.c", "lib/a.c", "lib/start.S", "lib/sub/b.cc"]
    entries = [{"directory": "..", "file": name, "arguments": ["cc", name]} for name in names]
    text = "\ufeff" + json.dumps(entries, indent=1).replace("\n", "\r\n")
    root = tree({**dict.fromkeys(names, ""), "build/compile_commands.json": text})
    project = Project.open(root / "build")
    assert project.root == root / "lib"
    assert [module.name for module in project.modules] == ["a.c", "a.c#2", "sub/b.cc"]
    assert project.notes[0].endswith(": 1.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"file": ', "not valid JSON"),
        ("{}", "not a list"),
        ("[]", "lists no"),
        ("[3]", "Entry 1"),
        ('[{"file": "a.c", "command": "cc a.c"}]', "Entry 1 .* missing required field `directory`"),
        ('[{"directory": ".", "file": "a.c", "command": "cc \\"a.c"}]', "quotation"),
        ('[{"directory": "/gone", "file": "a.c", "command": "cc a.c"}]', "None of the files"),
        ('[{"directory": ".", "file": "a.c"}]', "`arguments` or `command`"),
        ('[{"directory": ".", "file": "a.c", "arguments": ["cc", 3]}]', r"`str`.*arguments\[1\]"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_database_is_explained(tree, content, cause):
    with pytest.raises(UserError, match=cause):
        Project.open(tree({"a.c": "", "compile_commands.json": content}))


def test_a_folders_own_headers_are_found_before_the_systems(tree):
    files = {
        "lib/deep/a.c": '#include "error.h"\n#include <pkg/b.h>\n#include <time.h>',
        "common/error.h": "",
        "contrib/other/error.h": "",
        "include/pkg/b.h": '#include "c.h"',
        "private/c.h": "",
        "common/time.h": "",
    }
    (module,) = Project.open(tree(files)).modules
    assert module.flags == ("-iquotecommon", "-Iinclude", "-iquoteprivate")


def test_several_paths_keep_their_own_roots(tree):
    root = tree({"x/a.c": '#include "h.h"', "x/inc/h.h": "", "y/a.c": "", "z/c.c": ""})
    project = Project.open(root / "x", root / "y/a.c", flags=["-DZ"])
    assert [(m.root, m.path, m.name, m.flags) for m in project] == [
        (root / "x", "a.c", "x/a.c", ("-iquoteinc", "-DZ")),
        (root / "y", "a.c", "y/a.c", ("-DZ",)),
    ]


def test_files_that_only_share_a_suffix_are_passed_over(tree):
    files = {
        "a.d": "a.o: a.c \\\n a.h",
        "b.d": "int b;",
        "plot.m": "x = 1;",
        "c.m": "#import <x.h>",
    }
    assert [module.path for module in Project.open(tree(files))] == ["b.d", "c.m"]


@given(st.sets(st.text("ab/-._ é", min_size=1, max_size=6), min_size=2, max_size=40))
def test_modules_never_share_a_file_name(paths):
    stems = {file_stem(Module(None, path, path, "C")) for path in paths}
    assert len(stems) == len(paths)
    assert not any("/" in stem or stem.startswith(".") for stem in stems)


@pytest.mark.parametrize(
    ("description", "cause"),
    [("{}", "field `modules`"), ('{"modules": "a"}', "`array`"), ('{"modules": ["a"]}', r"a\.cmd")],
)
def test_a_broken_corpus_of_bitcode_is_explained(tree, description, cause):
    with pytest.raises(UserError, match=cause):
        Project.open(tree({"corpus_description.json": description}), languages=["LLVM IR"])


def test_a_database_with_unrelated_roots_keeps_its_order():
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        files = [
            Path(one, "a.c"),
            Path(other, "b.c"),
            Path(one, "c.c"),
            Path(other, "d.c"),
            Path(other, "e.c"),
        ]
        for file in files:
            file.write_text("int x;")
        entries = [{"directory": one, "file": str(f), "command": f"cc -c {f}"} for f in files]
        (database := Path(one, "compile_commands.json")).write_text(json.dumps(entries))
        project = Project.open(database)
        assert [module.path for module in project] == ["a.c", "b.c", "c.c", "d.c", "e.c"]
        assert project.root == Path(other).resolve()
