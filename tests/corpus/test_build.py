import subprocess
from pathlib import Path

import pytest

from llearn.core import Jobs, Project, UserError
from llearn.corpus import Corpus, build_corpus

ADD = "int add(int a, int b) { return a + b; }\n"


def test_datasets_opens_a_corpus(example, build, load_dataset):
    summary, _ = build(example)
    assert summary.pairs == {"C": 4, "C++": 1}
    (row,) = load_dataset(summary.folder, "C++", split="Size_Optimized")
    assert list(row)[:3] == ["Source_Code", "IR_Original", "path"]
    assert row["Source_Code"] == (example / "src/distance.cpp").read_text()
    assert "minsize" in row["IR_Original"]
    assert row["licence"] == "Apache-2.0"
    assert set(load_dataset(summary.folder, "C")) == {"Perf_Optimized", "Size_Optimized"}


def test_a_rows_flags_make_its_ir_again(example, build, toolchain):
    row = build(example)[1]["src/blur.c"]
    command = [toolchain.tool("clang"), *toolchain.host_flags, *row["flags"], row["path"], "-o-"]
    assert subprocess.check_output(command, cwd=example, text=True) == row["IR_Original"]


def test_failures_are_rows_with_reasons(tree, build):
    files = {
        "good.c": ADD,
        "header.c": "#include <nowhere.h>",
        "syntax.c": "int f() { return 1 }",
        "name.cpp": "int f() { return missing; }",
        "refused.c": "#error not here",
        "wide.c": ADD.encode("utf-16"),
    }
    summary, rows = build(tree(files))
    assert list(rows) == ["good.c"]
    assert {failure.path: failure.reason for failure in Corpus(summary.folder).failures()} == {
        "header.c": "missing header",
        "syntax.c": "syntax error",
        "name.cpp": "undeclared name",
        "refused.c": "#error directive",
        "wide.c": "source encoding",
    }


def test_a_compile_that_takes_too_long_is_a_failure(tree, build):
    doubling = "".join(f"#define M{n} M{n - 1} M{n - 1}\n" for n in range(1, 60))
    summary, _ = build(tree({"slow.c": f"#define M0\n{doubling}M59"}), timeout=1)
    assert summary.failures == {"time limit": 1}


@pytest.mark.parametrize(
    ("files", "repair"),
    [
        ({"a.c": "#include <mine.h>\n" + ADD, "lib/mine.h": ""}, "add -Ilib"),
        ({"a.c": "int f() { return g(); }"}, "add -Wno-implicit-function-declaration"),
        (
            {"a.cpp": "template <class T> concept C = true; int f() { return C<int>; }"},
            "add -std=gnu++23",
        ),
        (
            {"a.c": "#ifdef APP_POSIX\ntypedef int fd;\n#endif\nfd f() { return 1; }"},
            "add -DAPP_POSIX",
        ),
    ],
)
def test_repairs_are_recorded(tree, build, files, repair):
    (row,) = build(tree(files))[1].values()
    assert row["repairs"] == [repair]


def test_flags_for_gcc_are_dropped(tree, build):
    flags = "-fconserve-stack -mindirect-branch=thunk -mtune=intel -fPIC"
    entry = {"directory": ".", "file": "a.c", "command": f"gcc {flags} -c a.c"}
    (row,) = build(tree({"a.c": ADD, "compile_commands.json": [entry]}))[1].values()
    assert row["repairs"] == [f"drop {flag}" for flag in flags.split()[:3]]
    assert "-fPIC" in row["flags"]


def test_rows_hold_no_local_path(tree, build, tmp_path, toolchain):
    root = tmp_path / "project"
    command = f"""cc -g -I{root}/inc '-DROOT="{root}/data"' -c {root}/"""
    entries = [{"directory": str(root), "file": f, "command": command + f} for f in ("a.c", "b.c")]
    files = {
        "inc/h.h": "const char *header(void) { return __FILE__; }",
        "a.c": '#include "h.h"\nconst char *file = __FILE__, *data = ROOT;',
        "b.c": "#include <stddef.h>\ntypedef char size_t;",
    }
    summary, rows = build(tree(files | {"compile_commands.json": entries}))
    assert list(rows) == ["a.c"]
    for place in (tmp_path, toolchain.prefix, f"{Path.home()}/"):
        assert str(place) not in repr((rows, list(Corpus(summary.folder).failures())))


def test_source_is_the_same_however_it_was_saved(tree, build):
    text = "// two\nint two(void) { return 2; }\n"
    windows = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    _, rows = build(tree({"a b/é.c": windows, "-latin.c": b'char *s = "caf\xe9e";'}))
    assert rows["a b/é.c"]["Source_Code"] == text
    assert rows["-latin.c"]["Source_Code"] == r'char *s = "caf\351e";'
    assert rows["-latin.c"]["repairs"] == ["escape bytes that are not UTF-8"]


def test_an_update_compiles_only_what_changed(tree, build, load_dataset):
    uses = '#include "n.h"\nint n(void) { return N; }'
    root = tree(
        {"a.c": ADD, "b.c": uses, "n.h": "#define N 41", "gone.cpp": "int g = 1;", "bad.c": "?"}
    )
    build(root)
    assert build(root)[0].reused == 4
    (root / "gone.cpp").unlink()
    summary, rows = build(tree({"n.h": "#define N 42", "bad.c": "int mended = 1;"}))
    assert (summary.reused, summary.failures, summary.pairs) == (1, {}, {"C": 3})
    assert "ret i32 42" in rows["b.c"]["IR_Original"]
    assert sorted(load_dataset(summary.folder, split="Size_Optimized")["path"]) == sorted(rows)


def test_an_interrupted_build_keeps_what_it_finished(tree, build, toolchain, tmp_path):
    root = tree({f"f{n}.c": f"int f(void) {{ return {n}; }}" for n in range(6)})

    def interrupt(stage, done, total):
        if (stage, done) == ("corpus", 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_corpus(Project.open(root), tmp_path / "corpus", toolchain, Jobs(2, interrupt))
    assert not list(Corpus(tmp_path / "corpus").pairs())
    summary, rows = build(root)
    assert (summary.reused, summary.pairs, len(rows)) == (4, {"C": 6}, 6)


def test_what_the_user_added_to_the_card_stays(tree, build):
    root = tree({"a.c": ADD})
    card = build(root)[0].folder / "README.md"
    card.write_text(card.read_text().replace("---\n", "---\nlicense: mit\n", 1) + "\nThanks.\n")
    build(tree({"b.c": "int b = 1;"}))
    assert "license: mit" in card.read_text()
    assert card.read_text().endswith("\nThanks.\n")
    assert "| C | 2 |" in card.read_text()


def test_a_folder_of_other_files_is_refused(tree, build, snapshot):
    theirs = tree({"README.md": "mine"}, "corpus")
    before = snapshot(theirs)
    with pytest.raises(UserError, match="did not write"):
        build(tree({"a.c": ADD}))
    assert snapshot(theirs) == before
