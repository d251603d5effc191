import os
import re
import subprocess
from pathlib import Path

import pytest

from llearn.core.llvm.reasons import failure_of
from llearn.core.process.run import Finished
from llearn.corpus import Corpus
from llearn.corpus.compile.language import KEEP

# For each language: a suffix, a library whose `triple` nothing calls, and a program.
SAMPLES = {
    "C": (".c", "static int triple(int x) { return 3 * x; }", 'int main(void) { __builtin_puts("hi"); }'),
    "C++": (
        ".cpp",
        "class Solution {\n public:\n  int triple(vector<int> &v, ListNode *l) { return 3 * v[l->val]; }\n};",
        '#include <cstdio>\nint main() { std::puts("hi"); }',
    ),
    "D": (".d", "private int triple(int x) { return 3 * x; }", 'import std.stdio;\nvoid main() { writeln("hi"); }'),
    "Fortran": (
        ".f90",
        "integer function triple(x)\n  integer x\n  triple = 3 * x\nend function",
        "program hello\n  print *, 'hi'\nend program",
    ),
    "Go": (
        ".go",
        "package maths\n\ntype T struct{ n int }\n\nfunc (t *T) triple() int { return 3 * t.n }",
        'package main\n\nfunc main() { println("hi") }',
    ),
    "Haskell": (
        ".hs",
        "module Maths (one) where\n\none :: Int\none = 1\n\ntriple :: Int -> Int\ntriple x = 3 * x",
        'main :: IO ()\nmain = putStrLn "hi"',
    ),
    "Nim": (".nim", "proc triple(x: int): int =\n  3 * x", 'echo "hi"'),
    "Objective-C": (
        ".m",
        "#import <Foundation/Foundation.h>\nint triple(int x) { int (^f)(int) = ^(int y) { return 3 * y; }; return f(x); }",
        '#import <Foundation/Foundation.h>\nint main(void) { NSLog(@"hi"); }',
    ),
    "Rust": (".rs", "fn triple(x: [i32; 2], i: usize) -> i32 { 3 * x[i] }", 'fn main() { println!("hi"); }'),
    "Swift": (".swift", "private func triple(_ x: Int) -> Int { 3 * x }", 'print("hi")'),
    "Zig": (
        ".zig",
        "const Maths = struct {\n    fn triple(x: i32) i32 {\n        return 3 * x;\n    }\n};",
        'pub fn main() void {\n    @import("std").debug.print("hi", .{});\n}',
    ),
}  # fmt: skip


@pytest.mark.parametrize("language", SAMPLES)
def test_rows_are_faithful(language, needs, tree, build, toolchain, tmp_path, load_dataset):
    compiler = needs(language)
    suffix, library, program = SAMPLES[language]
    files = {"my lib/1-maths": library, "hello": program, "broken": f"{program}\n) ] ?"}
    root = tree({name + suffix: f"{text}\n" for name, text in files.items()})
    summary, _ = build(root, dedup=False)
    failures = list(Corpus(summary.folder).failures())
    assert [failure.path for failure in failures] == [f"broken{suffix}"], failures

    tools = tmp_path / "bin"
    tools.mkdir()
    folders = [toolchain.prefix / "bin", compiler.program.resolve().parent]
    env = os.environ | {
        "PATH": ":".join([*map(str, folders), os.environ["PATH"]]),
        "TMPDIR": str(tools),
    }
    for split in ("Perf_Optimized", "Size_Optimized"):
        hello, maths = load_dataset(summary.folder, language, split=split)
        assert re.search(r"^define .*triple", maths["IR_Original"], re.M)
        assert "hi" in hello["IR_Original"]
        for row in (hello, maths):
            assert not re.search(rf"{tmp_path}|/llearn-|{Path.home()}/", repr(row))
            assert toolchain.ask("opt", "-S", stdin=row["IR_Original"])
        again = subprocess.check_output(["sh", "-c", maths["script"]], cwd=root, env=env, text=True)
        assert again == maths["IR_Original"]


@pytest.mark.parametrize(
    ("language", "files"),
    [
        ("D", {"a.d": "import pkg.b;\nint f() { return g(); }", "pkg/b.d": "module pkg.b;\nint g() { return 1; }"}),
        ("Fortran", {"a.f90": "program a\nuse consts\nprint *, n\nend", "z.f90": "module consts\ninteger :: n = 1\nend module"}),
        ("Haskell", {"A.hs": "module A where\nimport Z.B\nf = g + 1", "Z/B.hs": "module Z.B where\ng :: Int\ng = 1"}),
        ("Nim", {"a.nim": "import b\necho g()", "b.nim": "proc g*(): int = 1"}),
        ("Rust", {"a.rs": "mod b;\npub fn f() -> i32 { b::g() }", "b.rs": "pub fn g() -> i32 { 1 }"}),
        ("Zig", {"a.zig": 'pub fn f() i32 {\n return @import("b.zig").g();\n}', "b.zig": "pub fn g() i32 {\n return 1;\n}"}),
    ],
)  # fmt: skip
def test_a_file_finds_those_that_it_imports(language, files, needs, tree, build):
    needs(language)
    importer, imported = files
    assert build(tree({name: f"{text}\n" for name, text in files.items()}))[1][importer][
        "includes"
    ] == [imported]


@pytest.mark.parametrize(
    ("language", "name", "source", "repair"),
    [
        ("C", "a.c", "size_t f(bool b) { return b; }", "include the standard headers"),
        ("Fortran", "a.f", "program p\nprint *, 1\nend program p\n", "read as free form"),
        ("Haskell", "a.hs", "double :: Int -> Int\ndouble x = 2 * x\n", "compile as a library"),
        ("Rust", "a.rs", "pub fn f(async: i32) -> i32 { async }", "use edition 2015"),
        ("Rust", "a.rs", "pub fn small(x: i32) -> i32 { x + 1 }", KEEP),
        ("Swift", "a.swift", "import UIKit\nprint(sqrt(2.0))", "import Foundation"),
    ],
)  # fmt: skip
def test_repairs_follow_the_diagnostics(language, name, source, repair, needs, tree, build):
    needs(language)
    assert repair in build(tree({name: source}))[1][name]["repairs"]


@pytest.mark.parametrize(
    ("language", "name", "source"),
    [
        ("C++", "a.cpp", "template <class T> T twice(T x) { return 2 * x; }"),
        ("C", "a.c", "// nothing"),
        ("Rust", "a.rs", "pub fn same<T>(x: T) -> T { x }"),
        ("Zig", "a.zig", "pub fn same(x: anytype) @TypeOf(x) {\n return x;\n}"),
    ],
)
def test_ir_without_the_files_code_is_no_row(language, name, source, needs, tree, build):
    needs(language)
    assert build(tree({name: source}))[0].failures == {"no code in the IR": 1}


def test_zig_for_an_older_library_is_brought_up_to_date(needs, tree, build):
    needs("Zig")
    bodies = [
        'try std.io.getStdOut().writer().print("{d}", .{@as(u8, 1)});',
        'try std.io.getStdErr().writeAll(std.mem.trimLeft(u8, " a", " "));',
        "var gpa = std.heap.GeneralPurposeAllocator(.{}){};\n var list = std.ArrayList(u8).init(gpa.allocator());\n try list.append(1);",
        "var buffer: [8]u8 = undefined;\n var out = std.fs.File.stdout().writer(&buffer);\n try out.interface.flush();",
    ]
    files = {
        f"m{n}.zig": f'const std = @import("std");\npub fn run() !void {{\n {body}\n}}\n'
        for n, body in enumerate(bodies)
    }
    summary, _ = build(tree(files))
    assert not list(Corpus(summary.folder).failures())


def test_bitcode_from_a_newer_llvm_is_called_that(toolchain, tmp_path):
    said = Finished(
        1,
        b"",
        "llc: error: a.bc: Unknown attribute kind (200) (Producer: 'LLVM23.1.0' Reader: 'LLVM 22.1.0')",
    )
    assert failure_of("a.bc", "trace", ["llc"], said, tmp_path).reason == "IR from a newer LLVM"


def test_a_missing_compiler_skips_its_files_in_one_line(tree, llearn, toolchain, tmp_path):
    root = tree({"a.c": "int a = 1;", "b.nim": "echo 1", "c.nim": "echo 2"})
    bare = {
        "PATH": "/nowhere",
        "XDG_DATA_HOME": str(tmp_path),
        "LLEARN_LLVM": str(toolchain.prefix),
    }
    done = llearn("corpus", "build", root, "-o", tmp_path / "out", **bare)
    assert [line for line in done.stderr.splitlines() if "Nim" in line] == [
        "Skipped 2 Nim files, for want of a compiler. Run `llearn setup nim`."
    ]


@pytest.mark.slow
def test_precompiled_headers_change_no_byte(tree, build, toolchain):
    bodies = [
        "vector<long> v(argc); sort(v.begin(), v.end()); return v[0];",
        "map<string, int> m; string s = argv[0]; m[s + 'x']++; return m.size();",
        "auto s = to_string(argc) + argv[0]; return s.size();",
        "ostringstream o; o << argc; return o.str().size();",
    ]
    start = "// A solution.\n#include <algorithm>\n#include <map>\n#include <sstream>\n#include <vector>\n"
    main = "using namespace std;\nint main(int argc, char **argv)"
    root = tree({f"{n}.cpp": f"{start}{main} {{ {body} }}" for n, body in enumerate(bodies)})
    _, rows = build(root, dedup=False)
    assert len(rows) == len(bodies)
    for path, row in rows.items():
        plain = [toolchain.tool("clang"), *toolchain.host_flags, *row["flags"], path, "-o-"]
        assert subprocess.check_output(plain, cwd=root, text=True) == row["IR_Original"]
