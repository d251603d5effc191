import json
import pickle
import shutil

import pytest

from llearn.core import Project, UserError
from llearn.core.llvm.compiler import Action, compile_module
from llearn.policy.compile.launch import linker_flags
from llearn.policy.compile.link import Linker, LinkError
from llearn.policy.compile.objects import Elf
from llearn.policy.compile.recorded_links import choose_link
from llearn.policy.plugin import load_plugin

SOURCES = {
    "main.c": '#include <stdio.h>\nint one(void), two(void), three(void);\nint main(void) { printf("%d", one() + two() + three()); }',
    "a/part.c": "int one(void) { return VALUE; }",
    "b/part.c": "int two(void) { return 20; }",
    "unused.c": "int missing(void); int unused(void) { return missing(); }",
    "three.s": '.globl three\nthree: movl $300, %eax\nret\n.section .note.GNU-stack,"",@progbits\n',
    "tool.c": "int main(void) { return 0; }",
}
COMPILE = (
    "for f in main a/part b/part unused tool; do llearn-cc -Oz -DVALUE=1 -c $f.c -o $f.o; done"
    " && llearn-cc -c three.s && llearn-cc tool.o -o tool"
)
MEMBERS = "a/part.o b/part.o unused.o three.o"
CMAKE = """cmake_minimum_required(VERSION 3.20)
project(p C ASM)
add_compile_definitions(VALUE=1)
add_library(parts STATIC a/part.c b/part.c unused.c three.s)
add_executable(app main.c)
add_executable(tool tool.c)
target_link_libraries(app parts)
"""
BUILDS = {
    "archive": f"{COMPILE} && ar qc libp.a {MEMBERS} && llearn-cc main.o libp.a -o app",
    "thin archive": f"{COMPILE} && ar qcT libp.a {MEMBERS} && llearn-cc main.o libp.a -o app",
    "searched": f"{COMPILE} && mkdir .libs && ar qc .libs/libp.a {MEMBERS} && cd a && llearn-cc -fuse-ld=lld ../main.o -L../.libs -lp -o ../app",
    "response files": f"{COMPILE} && ar qc libp.a {MEMBERS} && echo libp.a > inner && echo main.o -Wl,@inner > outer && llearn-cc @outer -o app && rm inner outer",
    "at once": "llearn-cc -Oz -DVALUE=1 main.c a/part.c b/part.c three.s -o app && llearn-cc tool.c -o tool",
    "ninja": "cmake -GNinja -Bbuild -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON && ninja -Cbuild",
    "make": "cmake -Bbuild && make -Cbuild",
}


@pytest.fixture
def record(tree, shell):
    def build(command, files=None):
        root = tree(SOURCES | {"CMakeLists.txt": CMAKE} | (files or {}))
        shell(command, root, CC="llearn-cc", LLEARN_RECORD=str(root / "compile_commands.json"))
        return root

    return build


def objects_of(project, toolchain, scratch, *flags):
    compiled = (compile_module(m, toolchain, Action("test", flags), scratch) for m in project)
    return [each.output.read_bytes() for each in compiled]


def relink(root, toolchain, tmp_path, program=None):
    project, linker = choose_link(Project.open(root), None, program, toolchain)
    objects = objects_of(project, toolchain, tmp_path, "-UVALUE", "-DVALUE=7")
    return project, pickle.loads(pickle.dumps(linker)).link(objects, tmp_path / "link")


@pytest.mark.parametrize("build", BUILDS)
def test_a_recorded_link_runs_again_on_new_objects(build, record, toolchain, shell, tmp_path):
    if build in ("ninja", "make") and not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    root = record(BUILDS[build])
    links = json.loads((root / "compile_commands.links.json").read_text())
    assert sorted(link["output"].removeprefix("../") for link in links) == ["app", "tool"]
    project, program = relink(root, toolchain, tmp_path)
    assert {m.path for m in project} - {"unused.c"} == {"main.c", "a/part.c", "b/part.c"}
    assert "--program NAME, of: " in project.notes[-1]
    assert shell(str(program), tmp_path).stdout == "327"


def test_a_program_is_chosen_by_name(record, toolchain, tmp_path):
    root = record(BUILDS["archive"])
    assert [m.path for m in relink(root, toolchain, tmp_path, "tool")[0]] == ["tool.c"]
    with pytest.raises(UserError, match="app, tool"):
        relink(root, toolchain, tmp_path, "other")
    project, linker = choose_link(Project.open(root), "cc", None, toolchain)
    assert (len(project.modules), linker.command) == (5, "cc")
    (root / "compile_commands.links.json").write_text("[1]")
    with pytest.raises(UserError, match="Cannot read the links"):
        relink(root, toolchain, tmp_path)
    (root / "compile_commands.links.json").unlink()
    assert choose_link(Project.open(root), None, None, toolchain)[1] is None


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-Map,app.map -Wl,--dependency-file=app.d -Xlinker --out-implib -Xlinker app.lib",
        "-s -fuse-ld=lld -flto=thin -Wl,-Map=app.map,--thinlto-cache-dir=cache,--why-extract=why",
    ],
)
def test_the_builds_own_files_stay_untouched(flags, record, toolchain, tmp_path, snapshot):
    script = "SECTIONS { .first : { *a/part.o(.text*) } } INSERT AFTER .text;"
    link = f"llearn-cc {flags} -T ld/extra.ld main.o a/part.o b/part.o three.o -o app"
    root = record(f"{COMPILE} && {link}", {"ld/extra.ld": script})
    before = snapshot(root)
    project, linker = choose_link(Project.open(root, confined=False), None, None, toolchain)
    linker.link(objects_of(project, toolchain, tmp_path), tmp_path / "unconfined")
    program = Elf(relink(root, toolchain, tmp_path)[1].read_bytes())
    assert snapshot(root) == before
    sections = {symbol.name: symbol.section for symbol in program.symbols()}
    assert sections["one"] != sections["two"] == sections["main"]


def with_arguments(root, *words):
    file = root / "compile_commands.links.json"
    links = [link for link in json.loads(file.read_text()) if link["output"] == "tool"]
    links[0]["arguments"] = ["clang", "tool.o", *words]
    file.write_text(json.dumps(links))


def test_a_recorded_link_loads_runs_and_reads_nothing_more(record, toolchain, tmp_path_factory):
    root, scratch = record(COMPILE, {"bin/ld": "#!/bin/sh\n"}), tmp_path_factory.mktemp("scratch")
    (root / "bin/ld").chmod(0o755)
    # Each of these would fail the link, since the plugin does not exist.
    for words in (
        ["-Wl,-plugin,./gone.so", "-Wl,--plugi=./gone.so", "-Bbin"],
        ["-fuse-ld=lld", "-Wl,--fatal-warnings,-mllvm", "-load=./gone.so"],
    ):
        with_arguments(root, *words)
        relink(root, toolchain, scratch)
    for linker in (f"--ld-path={root}/bin/ld", f"-fuse-ld={root}/bin/ld", "--ld-path=/bin/true"):
        with_arguments(root, linker)
        with pytest.raises(UserError, match="neither LLVM's linker nor the system's"):
            relink(root, toolchain, scratch)
    # The boundary is the repository.
    (root / ".git").mkdir()
    shutil.copy(root / "three.o", outside := tmp_path_factory.mktemp("outside"))
    with_arguments(root, str(outside / "three.o"))
    with pytest.raises(LinkError, match="Permission denied"):
        relink(root, toolchain, scratch)


@pytest.mark.parametrize(
    ("command", "lto", "uses_lld"),
    [
        ("llearn-cc", None, False),
        ("llearn-cc -flto=thin -fuse-ld=lld", "thin", True),
        ("env llearn-c++ -flto -fuse-ld=lld", "full", True),
        ("llearn-cc -flto -fno-lto -fuse-ld=bfd", None, False),
        ("gcc -flto=auto", "full", True),
        ("gcc", None, False),
    ],
)
def test_a_linker_knows_its_kind(command, lto, uses_lld, toolchain):
    linker = Linker(command, toolchain)
    assert (linker.lto, linker.uses_lld) == (lto, uses_lld)


def test_a_link_takes_flags_and_ignores_llearns_variables(
    small, toolchain, tmp_path, monkeypatch, shell
):
    monkeypatch.setenv("LLEARN_POLICY", "gone.json")
    monkeypatch.setenv("LLEARN_RECORD", str(tmp_path / "db.json"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    objects = objects_of(Project.open(small), toolchain, tmp_path, "-Oz", "-flto")
    linker = Linker("env llearn-cc -flto -fuse-ld=lld", toolchain)
    flags = linker_flags(load_plugin(toolchain))
    assert shell(str(linker.link(objects, tmp_path / "a,b", flags)), small).stdout
    with pytest.raises(LinkError, match="llearn-nothing"):
        linker.link(objects, tmp_path, linker_flags(load_plugin(toolchain), "-llearn-nothing"))
    assert not list(tmp_path.glob("db*"))


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_llearn_cc_links_bitcode_and_hands_lld_the_policy(lto, small, shell):
    shell(f"llearn-cc -Oz {lto} main.c library.c -o plain", small)
    shell(f"llearn-cc -Oz {lto} -c main.c library.c", small)
    link = f"llearn-cc -v -Oz {lto} -fuse-ld=lld main.o library.o -Xlinker -E -o tuned"
    shown = shell(link, small, LLEARN_POLICY="size").stderr
    assert all(word in shown for word in ("--load-pass-plugin=", "-llearn-policy=", "-digest="))
    assert shell("./tuned", small).stdout == shell("./plain", small).stdout


def test_a_link_of_bitcode_by_another_linker_says_that_it_has_no_policy(small, shell):
    shell("llearn-cc -Oz -c main.c library.c && llearn-cc -Oz -flto -c main.c -o lto.o", small)
    link = "llearn-cc -fuse-ld=bfd {} library.o || true"
    assert not shell(link.format("main.o"), small, LLEARN_POLICY="size").stderr
    assert "-fuse-ld=lld" in shell(link.format("lto.o"), small, LLEARN_POLICY="size").stderr
