import subprocess

import pytest

from llearn.backend import Backend, checker_for, generate_hook, missing_hooks
from llearn.backend.generation.drafts import HookDraft
from llearn.backend.generation.insertions import insertions_for
from llearn.backend.generation.repair import comment_out
from llearn.backend.source.lexer import lex
from llearn.backend.source.tablegen import TableGenOutput


@pytest.mark.slow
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
    folders = [f"-I{toolchain.prefix}/include", f"-I{TableGenOutput(toy.target, toolchain).folder}"]
    clang = [toolchain.tool("clang"), *toolchain.plugin_flags, *folders, "-fsyntax-only"]
    subprocess.run([*clang, toy.target.folder / "ToyInstrInfo.cpp"], check=True)
    assert missing_hooks(Backend.open(toy.target.folder, index)) == []


def test_a_hook_that_cannot_be_repaired_is_said_not_to_compile(index, backend, toolchain):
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
def test_a_statement_is_commented_out_whole(index, bad, kept):
    body = "{ if (A) { B; } else C; f(); }"
    draft = comment_out(HookDraft(index.functions(name=["insertNoop"])[0], body), [body.index(bad)])
    assert lex(draft.body).tokens == lex(kept).tokens
