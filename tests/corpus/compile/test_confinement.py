"""A scraped file must not get at anything but its project. All targets are the test's own."""

import socket
import sys
from pathlib import Path

import pytest

from llearn.core import Project, UserError
from llearn.core.process import confine
from llearn.core.process.confine import Access
from llearn.core.process.run import run
from llearn.corpus import Corpus

SECRET = "hunter2"


@pytest.fixture
def secret(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    (tmp_path / "secret").write_text(f'"{SECRET}"')
    return tmp_path / "secret"


def everything_in(summary, rows):
    return repr((rows, list(Corpus(summary.folder).failures())))


@pytest.mark.parametrize(
    ("language", "name", "source"),
    [
        ("C", "a.c", 'char *s =\n#include "PATH"\n;'),
        ("C", "a.c", 'char *s =\n#include "../secret"\n;'),
        ("C", "a.c", 'char *s =\n#include "link.h"\n;'),
        ("C", "a.c", 'char s[] = {\n#embed "PATH"\n};'),
        ("C", "a.c", 'char s[] = {\n#embed "/proc/self/environ"\n};'),
        ("Fortran", "a.f90", "program a\ninclude 'PATH'\nend\n"),
        ("Nim", "a.nim", 'const s = staticRead("PATH")\necho s'),
        ("Rust", "a.rs", 'pub static S: &str = include_str!("PATH");'),
        ("Rust", "a.rs", 'pub static S: &str = include_str!("link.h");'),
        ("Rust", "a.rs", 'pub static S: &str = env!("TOKEN");'),
        ("Zig", "a.zig", 'export const s = @embedFile("link.h");'),
        ("Haskell", "a.hs", '{-# LANGUAGE CPP #-}\nmain = putStrLn\n#include "PATH"\n'),
    ],
)
def test_a_file_cannot_read_a_secret(language, name, source, secret, needs, tree, build):
    needs(language)
    root = tree({name: source.replace("PATH", str(secret))})
    (root / "link.h").symlink_to(secret)
    summary, rows = build(root)
    assert not rows
    assert SECRET not in everything_in(summary, rows)
    # The same file does read it when unconfined. Even then a compiler gets no environment.
    reads_environment = "environ" in source or "env!" in source
    assert (SECRET in everything_in(*build(root, confined=False))) != reads_environment


@pytest.mark.parametrize(
    ("language", "name", "source"),
    [
        ("Nim", "a.nim", 'const s = staticExec("echo x > PATH; echo $((6*7))")\necho "<" & s & ">"'),
        ("Haskell", "a.hs", '{-# LANGUAGE TemplateHaskell #-}\nimport Language.Haskell.TH\nmain = $(runIO (writeFile "PATH" "") >> [|pure ()|])'),
        ("Haskell", "a.hs", "{-# OPTIONS_GHC -F -pgmF touch -optF PATH #-}\nmain = pure ()"),
        ("Haskell", "a.hs", "{-# LANGUAGE CPP #-}\n{-# OPTIONS_GHC -/**/F -pg/**/mF touch -op/**/tF PATH #-}\nmain = pure ()"),
    ],
)  # fmt: skip
def test_a_file_cannot_run_a_program(language, name, source, needs, tree, build, tmp_path):
    needs(language)
    summary, rows = build(tree({name: source.replace("PATH", str(tmp_path / "mark"))}))
    assert not (tmp_path / "mark").exists()
    assert "<42>" not in everything_in(summary, rows)
    assert language != "Haskell" or summary.failures == {"runs code when compiled": 1}


def test_a_source_that_links_out_of_the_project_is_not_read(secret, tree, build):
    root = tree({"a.c": "int a = 1;"})
    secret.write_text(f'char *s = "{SECRET}";')
    (root / "b.c").symlink_to(secret)
    summary, rows = build(root)
    assert summary.failures == {"outside the project": 1}
    assert SECRET not in everything_in(summary, rows)


def test_a_database_opens_the_folders_that_it_names(tree, build):
    tree({"n.h": "#define N 42"}, "elsewhere")
    entry = {"directory": ".", "file": "a.c", "command": "cc -I../elsewhere -c a.c"}
    root = tree({"a.c": '#include "n.h"\nint n = N;', "compile_commands.json": [entry]})
    assert "i32 42" in build(root)[1]["a.c"]["IR_Original"]


def test_a_confined_process_has_no_network_and_writes_only_to_its_folder(tmp_path):
    (tmp_path / "own").mkdir()
    access = Access(execute=(Path(sys.base_prefix),), write=(tmp_path / "own",))

    def python(code):
        return run([Path(sys.executable).resolve(), "-c", code], access=access)

    assert python(f"open('{tmp_path}/own/file', 'w')").ok
    assert "PermissionError" in python(f"open('{tmp_path}/file', 'w')").stderr
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        assert "PermissionError" in python(connect).stderr
    assert (tmp_path / "ours").write_text("We are not confined ourselves.")


def test_without_landlock_it_stops_and_names_the_option(secret, tree, build, monkeypatch):
    monkeypatch.setattr(confine, "landlock_version", lambda: 0)
    root = tree({"a.c": f'char *s =\n#include "{secret}"\n;'})
    with pytest.raises(UserError, match="--unconfined"):
        Project.open(root)
    assert SECRET in build(root, confined=False)[1]["a.c"]["IR_Original"]
