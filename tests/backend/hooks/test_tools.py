import json
import subprocess

import pytest

from llearn.backend import (
    Backend,
    changed_hooks,
    checker_for,
    find_siblings,
    generate_hook,
    missing_hooks,
)
from llearn.backend.generation.drafts import Draft, without
from llearn.backend.generation.insertions import insertions_for
from llearn.backend.source.lexer import lex
from llearn.backend.source.tablegen import Tables
from llearn.core import UserError


def test_alike_implementations_are_grouped(index, llearn, index_file):
    found = find_siblings("insertnoop", index)
    assert (found.hook, found.doc.split()[:3]) == (
        "TargetInstrInfo::insertNoop",
        ["Insert", "a", "noop"],
    )
    assert [[each.target for each in group] for group in found.groups] == [
        ["Alpha", "Beta", "Gamma"]
    ]
    assert (
        "int_size_in_bytes"
        in llearn("backend", "siblings", "return_in_memory", "--index", index_file).stdout
    )
    with pytest.raises(UserError, match="Did you mean copyPhysReg"):
        find_siblings("copyPhysRegs", index)


def test_missing_hooks_are_ranked_by_need(index, backend, llearn, index_file, gcc_backend):
    found = missing_hooks(Backend.open(backend(hooks=["insertNoop"], frame=""), index))
    assert [(m.name, m.need) for m in found] == [
        ("hasFPImpl", "pure virtual"),
        ("copyPhysReg", "aborts"),
    ]
    assert missing_hooks(Backend.open(backend("Whole"), index)) == []
    said = json.loads(
        llearn("backend", "missing", gcc_backend, "--index", index_file, "--json").stdout
    )
    assert [m["hook"] for m in said["missing"]] == ["TARGET_RETURN_IN_MEMORY"]


def test_changed_signatures_come_with_the_new_ones(index, backend):
    assert changed_hooks(Backend.open(backend("Whole"), index)) == []
    old = "bool hasFP(const MachineFunction &MF) const override;\n void vanished() override;"
    folder = backend(frame=old, **{"Register To": "unsigned To"})
    copy, frame, gone = changed_hooks(Backend.open(folder, index))
    assert "Register DestReg" in copy.new
    assert (frame.new, gone.new) == ("bool hasFPImpl(const MachineFunction &MF) const", None)
    assert "hasFP(" in (folder / frame.path).read_text().split("\n")[frame.line - 1]


def test_a_generated_hook_compiles_in_the_real_file(index, backend, toolchain):
    toy = Backend.open(backend(hooks=["insertNoop"], MOVE="MOV32"), index)
    with checker_for(toy, toolchain) as checker:
        made = generate_hook("copy a pair of physical registers", toy, checker)
    assert (made.compiles, made.guesses, made.left_out) == (True, {"MOVrr": "MOV32"}, 1)
    assert "  countCopy();\n  BuildMI(MBB, MI, DL, get(Toy::MOV32), DestReg)" in made.code
    for path, line, column, text in sorted(insertions_for(made, toy), reverse=True):
        lines = path.read_text().split("\n")
        lines[line] = lines[line][:column] + text + lines[line][column:]
        path.write_text("\n".join(lines))
    folders = [f"-I{toolchain.prefix}/include", f"-I{Tables(toy.target, toolchain).folder}"]
    clang = [toolchain.tool("clang"), *toolchain.plugin_flags, *folders, "-fsyntax-only"]
    subprocess.run([*clang, toy.target.folder / "ToyInstrInfo.cpp"], check=True)
    assert missing_hooks(Backend.open(toy.target.folder, index)) == []


def test_a_hook_that_cannot_be_mended_is_said_not_to_compile(index, backend, toolchain):
    folder = backend(hooks=[])
    header = folder / "ToyInstrInfo.h"
    header.write_text(header.read_text().replace("unsigned Copies;", "int get, countCopy2;"))
    with checker_for(toy := Backend.open(folder, index), toolchain) as checker:
        made = generate_hook("copyPhysReg", toy, checker)
    assert made.compiles is False
    assert made.errors


def test_a_gcc_hook_comes_with_its_macro(index, gcc_backend):
    made = generate_hook("TARGET_RETURN_IN_MEMORY", Backend.open(gcc_backend, index))
    assert made.code.startswith(
        "static bool\ndog_return_in_memory (const_tree type, const_tree fntype)\n{"
    )
    assert "int_size_in_bytes (type)" in made.code
    assert made.declaration.endswith("#define TARGET_RETURN_IN_MEMORY dog_return_in_memory")
    assert made.compiles is None


@pytest.mark.parametrize(
    ("bad", "kept"), [("A", "{ f(); }"), ("B", "{ if (A) { } else C; f(); }"), ("C", "{ f(); }")]
)
def test_a_statement_goes_whole(index, bad, kept):
    body = "{ if (A) { B; } else C; f(); }"
    draft = without(Draft(index.functions(name=["insertNoop"])[0], body), [body.index(bad)])
    assert lex(draft.body).tokens == lex(kept).tokens


def test_new_overwrites_nothing(llearn, index_file, tmp_path):
    (tmp_path / "mine").touch()
    new = ("backend", "new", "--from=Alpha", "--index", index_file, "-o")
    assert "not be overwritten" in llearn(*new, tmp_path, "Toy", status=2).stderr
    assert "cannot name" in llearn(*new, tmp_path / "a", "a;b", status=2).stderr
    assert "already" in llearn(*new, tmp_path / "a", "X86", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
