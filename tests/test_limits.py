"""Inputs as people save them, and inputs past a limit."""

import json
import os
import subprocess
import sys

import pytest

from llearn.backend import read_rows
from llearn.core import Project, UserError
from llearn.corpus import Corpus, build_corpus
from llearn.policy import Policy, read_log

SOURCE = '#include "é.h"\nconst char *greet(void) {\n  return "grüß " NAME;\n}\n'


@pytest.mark.parametrize(
    ("read", "name"),
    [(read_rows, "rows"), (Policy.load, "policy"), (read_log, "log"), (Project.open, "db.json")],
)
def test_a_file_past_its_limit_is_refused_unread(tmp_path, read, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(UserError, match="over"):
        read(tmp_path / name)


@pytest.mark.parametrize("read", [Policy.load, Project.open])
def test_endless_nesting_is_refused(tmp_path, read):
    (tmp_path / "deep.json").write_text("[" * 10**6)
    with pytest.raises(UserError, match=r"not valid JSON|not a whole"):
        read(tmp_path / "deep.json")


def test_a_project_saved_on_windows_gives_the_same_code(tree, toolchain, tmp_path):
    functions = []
    for name, save in (
        ("plain", str),
        ("mön projet", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    ):
        entry = {"directory": str(tmp_path / name), "file": "a b.c", "command": 'cc -c "a b.c"'}
        files = {
            "a b.c": SOURCE,
            "é.h": '#define NAME "x"\n',
            "compile_commands.json": json.dumps([entry], indent=1),
        }
        root = tree({path: save(text) for path, text in files.items()}, name)
        (pair,) = Corpus(
            build_corpus(Project.open(root), tmp_path / f"{name} out", toolchain).folder
        ).pairs()
        functions.append(pair["IR_Original"])
    assert functions[0] == functions[1]
    assert r"gr\C3\BC\C3\9F x" in functions[0]


def test_a_database_may_be_utf16_as_powershell_writes_it(tree, tmp_path):
    entry = {"directory": str(tmp_path / "project"), "file": "a.c", "command": "cc -O1 -c a.c"}
    root = tree({"a.c": "int x;", "compile_commands.json": json.dumps([entry]).encode("utf-16")})
    assert [(module.path, module.level) for module in Project.open(root)] == [("a.c", "-O1")]


def test_two_commands_can_fill_one_cache_at_once(tmp_path):
    command = [sys.executable, "-m", "llearn", "blocks", "measure", "480fafc0", "--json"]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    both = [
        subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        for _ in "ab"
    ]
    for process in both:
        complaints = process.communicate()[1]
        assert process.returncode == 0 or "noisy" in complaints, complaints
    assert not list(tmp_path.rglob("*.partial"))
