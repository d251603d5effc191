"""Nothing in the input widens what a compiler may read or run. All targets are the test's own."""

import subprocess
import sys
from pathlib import Path

import pytest

from llearn.core import Project, UserError
from llearn.core.process import confine
from llearn.core.process.confine import Access
from llearn.core.process.run import run
from llearn.corpus import Corpus, build_corpus, export_mlgo

SECRET = "hunter2"
READS = 'char *s =\n#include "{}"\n;'


def entry(file, flags="", directory="."):
    return {"directory": str(directory), "file": str(file), "command": f"cc {flags} -c {file}"}


def everything_in(summary, rows):
    return repr((rows, list(Corpus(summary.folder).failures())))


@pytest.mark.parametrize(
    "source",
    [
        READS.format(".env"), READS.format(".git/config"), READS.format("sub/.env"), READS.format("link.h"),
        'char s[] = {\n#embed ".env"\n};', '#define F ".env"\nchar s[] = {\n#embed F\n};',
    ],
)  # fmt: skip
def test_hidden_files_cannot_be_read(tree, build, source):
    files = dict.fromkeys([".env", ".git/config", "sub/.env"], f'"{SECRET}"')
    root = tree(files | {"a.c": source, "sub/n.h": "int n = 1;", "b.c": '#include "sub/n.h"'})
    (root / "link.h").symlink_to(".env")
    summary, rows = build(root)
    assert (list(rows), summary.failures) == (["b.c"], {"outside the project": 1})
    assert SECRET not in everything_in(summary, rows)


def test_a_report_shows_no_hidden_file(tree, llearn, tmp_path):
    source = '#line 1 "{}"\nint {}(int x) {{ return x * x; }}'
    files = {".env": SECRET, "a.c": source.format(".env", "f")}
    files |= {"grammar.y": "in plain sight", "b.c": source.format("grammar.y", "g")}
    llearn("study", tree(files), "-o", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "in plain sight" in page
    assert SECRET not in page


def test_a_hidden_folder_that_the_flags_name_can_be_read(tree, build):
    files = {
        ".deps/n.h": '#include ".m.h"',
        ".deps/.m.h": "int n = 1;",
        ".git/config": f'"{SECRET}"',
    }
    files |= {
        "a.c": "#include <n.h>",
        "b.c": READS.format(".git/config"),
        "c.c": READS.format("config"),
    }
    entries = [entry("a.c", "-I.deps"), entry("b.c", "-I."), entry("c.c", "-I.git")]
    summary, rows = build(tree(files | {"compile_commands.json": entries}))
    assert (list(rows), summary.failures) == (["a.c"], {"outside the project": 2})


def test_a_far_header_is_found_among_thousands_of_files_beside_hidden_ones(tree, build):
    files = {f"data/{n}.txt": "" for n in range(1500)} | {
        "data/.env": f'"{SECRET}"',
        "data/n.h": "int n = 1;",
    }
    sources = {"src/a.c": '#include "../data/n.h"', "src/b.c": READS.format("../data/.env")}
    summary, rows = build(tree(files | sources))
    assert (list(rows), summary.failures) == (["src/a.c"], {"outside the project": 1})


@pytest.mark.parametrize("top", ["repository", "parent"])
def test_a_database_in_a_folder_reaches_only_so_far(tree, build, tmp_path, top):
    outside = tree(
        {"s.c": f'char *s = "{SECRET}";', "s.h": f'"{SECRET}"', "args": f"-DS='\"{SECRET}\"'"},
        "outside",
    )
    entries = [
        entry("../a.c"),
        entry("s.c", directory=outside),
        entry("../b.c", f"-I{outside}"),
        entry("../c.c", f"@{outside}/args"),
    ]
    files = {"a.c": "int a = 1;", "b.c": READS.format("s.h"), "c.c": "char *s = S;"}
    files |= {".git/HEAD": ""} if top == "repository" else {}
    root = tree(files | {"build/compile_commands.json": entries})
    summary, rows = build(root / "build")
    assert (list(rows), summary.failures) == (["a.c"], {"outside the project": 3})
    assert SECRET not in everything_in(summary, rows)
    assert all("itself" in failure.message for failure in Corpus(summary.folder).failures())
    assert build(root / "build/compile_commands.json", dedup=False)[0].pairs == {"C": 4}


def test_a_repository_does_not_reach_its_neighbours(tree):
    tree({"s.c": ""}, "neighbour")
    root = tree({".git/HEAD": "", "compile_commands.json": [entry("../neighbour/s.c")]})
    with pytest.raises(UserError, match="name the file itself"):
        Project.open(root)


def test_sources_in_the_home_and_generated_ones_elsewhere_widen_neither(
    tree, build, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(home := tmp_path / "users/annabel"))
    sources = {"work/a.c": "const char *a = __FILE__;", "work/b.c": READS.format("../notes")}
    tree(sources | {"notes": f'"{SECRET}"'}, home)
    entries = [
        entry(home / "work/a.c"),
        entry(home / "work/b.c"),
        entry("made.c", f"-I{home}/work"),
    ]
    build_folder = tree(
        {"made.c": '#include "a.c"', "compile_commands.json": entries}, "scratch/out"
    )
    summary, rows = build(build_folder / "compile_commands.json")
    assert (list(rows), summary.failures) == (
        ["work/a.c", "out/made.c"],
        {"outside the project": 1},
    )
    assert SECRET not in everything_in(summary, rows)
    assert "annabel" not in everything_in(summary, rows)


@pytest.fixture
def library(tree):
    """A project with a library that ends whatever process loads it."""
    root = tree(
        {"x.txt": "void _exit(int); __attribute__((constructor)) void f(void) { _exit(77); }"}
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "x.txt", "-o", "x.so"], cwd=root, check=True)
    return root


def test_no_plugin_is_loaded_by_a_database_or_by_a_files_name(library, tree, build):
    files = {"a.c": '#include "n.h"', "@inc/n.h": "int n = 1;", "inc": "x -load ./x.so"}
    assert build(tree(files))[0].pairs == {"C": 1}
    tree({"@inc.c": "int b = 1;", "inc.c": "x -load ./x.so"})
    assert build(library)[0].failures["unreadable"] == 1
    tree({"compile_commands.json": [entry("a.c", "-I@inc -Xclang -fpass-plugin=./x.so")]})
    assert build(library)[1]["a.c"]["repairs"] == ["drop -fpass-plugin=./x.so"]


def test_no_plugin_is_loaded_by_a_corpus_of_bitcode(
    library, tree, build, toolchain, llearn, tmp_path
):
    folder = export_mlgo(
        build(tree({"a.c": "int f(int x) { return x * x; }"}))[0].folder,
        tmp_path / "modules",
        toolchain,
    ).folder
    (library / "x.so").copy_into(folder)
    (folder / "a.c.cmd").write_bytes((folder / "a.c.cmd").read_bytes() + b"\0-load\0./x.so")
    assert "-load ./x.so (1)" in llearn("policy", "trace", folder, "-o", tmp_path / "traces").stderr


@pytest.mark.parametrize("version", [1, None])
def test_a_confined_process_changes_no_file_that_it_can_read(tmp_path, monkeypatch, version):
    if version:
        monkeypatch.setattr(confine, "landlock_version", lambda: version)
    (file := tmp_path / "file").write_text("mine")
    before = file.stat()
    access = Access(read=(file,), execute=(Path(sys.base_prefix),))
    changes = [
        "chmod(f, 0)",
        "fchmod(os.open(f, 0), 0)",
        "utime(f, (0, 0))",
        "truncate(f, 0)",
        "open(f, os.O_TRUNC)",
    ]
    for change in changes:
        code = f"import os; f = {str(file)!r}; print(open(f).read(), flush=True); os.{change}"
        assert run([Path(sys.executable).resolve(), "-c", code], access=access).stdout == b"mine\n"
    assert (file.read_text(), file.stat().st_ctime_ns) == ("mine", before.st_ctime_ns)


@pytest.mark.parametrize("flag", ["-include@more", "--include=@more", "-imacros@more"])
def test_a_forced_include_is_never_a_response_file(library, tree, build, flag):
    files = {"a.c": "int a = 1;", "n.h": "", "more": "n.h -fplugin=./x.so"}
    summary, rows = build(tree(files | {"compile_commands.json": [entry("a.c", flag)]}))
    assert (summary.failures, rows["a.c"]["repairs"]) == ({}, [f"drop {flag}"])


def test_a_target_is_never_the_path_of_a_configuration_file(
    library, tree, each_toolchain, tmp_path
):
    target = "x86_64-d/x-linux-gnu"
    files = {"a.c": "int a = 1;", f"{target}.cfg": "-fplugin=./x.so"}
    root = tree(files | {"compile_commands.json": [entry("a.c", f"--target={target}")]})
    summary = build_corpus(Project.open(root), tmp_path / "corpus", each_toolchain)
    assert summary.failures == {"rejected flag": 1}


@pytest.mark.parametrize(
    "line",
    [
        '#if __has_embed(".env")\n#endif',
        '#if __has_embed("/usr/include/../..ROOT/.env")\n#endif',
        "#include <n.h>",
    ],
)
def test_a_fingerprint_does_not_depend_on_a_hidden_file(tree, build, line):
    """Whoever has the row could otherwise try passwords until the digest matches."""
    root = tree({"inc/n.h": "", "compile_commands.json": [entry("a.c", "-Iinc")]})
    tree({"a.c": line.replace("ROOT", str(root)) + "\nint a = 1;"})
    if "n.h" in line:
        (root / "inc/default.profdata").symlink_to("../.env")
    rows = []
    for password in ("first", "other"):
        tree({".env": password})
        rows.append(build(root, output=password)[1]["a.c"])
    assert rows[0] == rows[1]


def test_a_home_behind_a_link_is_as_private_as_any(tree, build, tmp_path, monkeypatch):
    files = {"inc/n.h": "const char *n = __FILE__;", ".ssh/key": f'"{SECRET}"'}
    home = tree(files, "users/annabel")
    (tmp_path / "link").symlink_to(home)
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    root = tree({"a.c": "#include <inc/n.h>", "b.c": READS.format(".ssh/key")})
    summary, rows = build(root, flags=[f"-I{tmp_path}/link"])
    assert (list(rows), summary.failures) == (["a.c"], {"outside the project": 1})
    assert "annabel" not in everything_in(summary, rows)
    assert build(root, flags=[f"-I{tmp_path}/link"])[0].reused == 1
