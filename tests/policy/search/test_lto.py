"""Tune, train, trace, judge and apply a policy where the link makes the code."""

import json
import shutil

import pytest

from llearn.core import Project
from llearn.policy import Budget, Policy, read_log, trace_project, train_policy, tune_policy
from llearn.policy.compile.objects import Elf

FLAGS = "-Oz -g -fno-asynchronous-unwind-tables"


def flash(shell, program):
    text, data = shell(f"size {program}", program.parent).stdout.splitlines()[1].split()[:2]
    return int(text) + int(data)


@pytest.fixture
def program(small, tangled):
    """Sources with calls to inline and registers to spill."""
    shutil.copy(tangled / "tangle.c", small)
    calls = "".join(f'printf("%lu ", tangle{n}(p, count * 50));' for n in range(6))
    (small / "more.c").write_text(
        "#include <stdio.h>\n"
        + "".join(f"unsigned long tangle{n}(const unsigned long *, int);\n" for n in range(6))
        + "unsigned long mix(unsigned long a, unsigned long b) { return a * 31 + b; }\n"
        + "unsigned long p[32] = {3, 5, 8, 13, 21, 34, 55, 89}; volatile int count = 2;\n"
        + f"__attribute__((constructor)) static void more(void) {{ {calls} }}\n"
    )
    return small


def build(shell, root, kind, name, **env):
    compiles = f"llearn-cc {FLAGS} -flto={kind} -c *.c"
    done = shell(
        f"{compiles} && llearn-cc -flto={kind} -Wl,--gc-sections *.o -o {name}", root, **env
    )
    assert not done.stderr
    return root / name


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["full", "thin"])
def test_a_recorded_build_shrinks_by_what_is_reported(program, kind, shell, llearn, tmp_path):
    database, policy = program / "compile_commands.json", tmp_path / "p.json"
    plain = build(shell, program, kind, "plain", LLEARN_RECORD=str(database))
    options = ("--goal=size", "--compiles=60", "--json", "--html", tmp_path / "p.html")
    found = json.loads(llearn("policy", "tune", database, "-o", policy, *options).stdout)
    tuned = build(shell, program, kind, "tuned", LLEARN_POLICY=str(policy))
    sizes = [flash(shell, plain), flash(shell, tuned)]
    assert sizes == list(found["comparison"]["linked"]["allocated"].values())
    assert sizes[1] < 0.98 * sizes[0]
    assert shell("./plain", program).stdout == shell("./tuned", program).stdout
    assert [plan.link for plan in Policy.load(policy).plans] == [kind]
    assert found["comparison"]["worst_frames"]
    assert any("-flto" in row["flags"] for row in found["comparison"]["baselines"])

    judged = llearn("policy", "eval", database, "--policy", policy, "--run={program}", "--json")
    judged = json.loads(judged.stdout)
    assert list(judged["projects"][0]["linked"]["allocated"].values()) == sizes
    assert judged["runs"]["same_output"]


@pytest.mark.slow
def test_a_given_link_decides_on_lto_and_the_flags_apply_the_policy(
    program, shell, llearn, toolchain, tmp_path
):
    policy, link = tmp_path / "p.json", "llearn-cc -flto {objects} -o {output}"
    project = Project.open(program)
    summary = tune_policy(project, "size", policy, toolchain, link=link, budget=Budget(compiles=40))
    compiling, linking = (
        llearn("policy", "flags", policy, *option).stdout.strip() for option in ([], ["--link"])
    )
    clang = toolchain.tool("clang")
    shell(f"{clang} {compiling} -Oz -flto -c *.c && {clang} {linking} -flto *.o", program)
    size = Elf((program / "a.out").read_bytes()).size().allocated
    assert (
        size == summary.comparison.total.allocated.after < summary.comparison.total.allocated.before
    )


@pytest.mark.parametrize(
    ("plan", "command", "words"),
    [
        ({"link": "full"}, "-c main.c", "tuned with -flto=full, and does nothing without"),
        ({"link": "full"}, "-flto=thin *.c", "-flto=full, and does nothing in this link"),
        ({"file": "main.c"}, "-flto -c main.c", "Tune it again with -flto"),
    ],
)
def test_a_policy_for_another_way_of_linking_says_so(small, shell, toolchain, plan, command, words):
    Policy("size", toolchain.version, [plan]).save(small / "p.json")
    assert words in shell(f"llearn-cc -Oz {command}", small, LLEARN_POLICY="p.json").stderr


def test_lto_without_a_link_is_noted(small, toolchain, tmp_path):
    project = Project.open(small, flags=["-Oz", "-flto"])
    summary = tune_policy(project, "size", tmp_path / "p", toolchain, budget=Budget(compiles=8))
    assert any("needs --link, or a recorded link" in note for note in summary.notes)


@pytest.mark.parametrize("kind", ["full", "thin"])
def test_the_shipped_policy_acts_in_the_link(program, shell, kind):
    plain = build(shell, program, kind, "plain")
    tuned = build(shell, program, kind, "tuned", LLEARN_POLICY="size")
    assert flash(shell, tuned) < flash(shell, plain)
    assert shell("./plain", program).stdout == shell("./tuned", program).stdout


@pytest.mark.parametrize(("kind", "log"), [("full", "program.log"), ("thin", "tangle.c.log")])
def test_a_link_is_traced(program, toolchain, tmp_path, kind, log):
    project, folder = Project.open(program), tmp_path / "traces"
    trace_project(project, folder, toolchain, link=f"llearn-cc -flto={kind}")
    assert read_log(folder / "link" / log).decision_count > 100
    assert not list(folder.glob("*.log"))
    assert trace_project(project, folder, toolchain).logs == 4
    assert not list(folder.glob("link/*"))


@pytest.mark.slow
def test_a_policy_is_trained_through_a_link(program, shell, toolchain, tmp_path):
    policy, links = tmp_path / "p.json", ["llearn-cc -flto=thin -Wl,-E"]
    project = Project.open(program, flags=FLAGS.split())
    train_policy([project], "size", policy, toolchain, links=links, budget=Budget(compiles=120))
    assert [plan.target for plan in Policy.load(policy).plans] == ["x86"]
    plain = build(shell, program, "thin", "plain")
    assert flash(shell, build(shell, program, "thin", "tuned", LLEARN_POLICY=str(policy))) < flash(
        shell, plain
    )


def test_a_file_that_the_build_keeps_out_of_lto_gets_no_warning(small, shell, toolchain, tmp_path):
    database, policy = small / "compile_commands.json", tmp_path / "p.json"
    command = "llearn-cc -Oz -c main.c && llearn-cc -Oz -flto -c library.c && llearn-cc -flto *.o"
    shell(command, small, LLEARN_RECORD=str(database))
    tune_policy(Project.open(database), "size", policy, toolchain, budget=Budget(compiles=10))
    assert not shell(command, small, LLEARN_POLICY=str(policy)).stderr
    other = shell("llearn-cc -Oz -c library.c", small, LLEARN_POLICY=str(policy))
    assert "does nothing without" in other.stderr


def test_an_image_that_gccs_lto_leaves_empty_is_no_baseline(tree, shell, toolchain, tmp_path):
    source = """volatile int sink; void reset(void) { for (;;) sink++; }
        void (*const vectors[])(void) __attribute__((section(".vectors"))) = {reset};"""
    script = "SECTIONS { .text : { KEEP(*(.vectors)) *(.text*) } /DISCARD/ : { *(.ARM.exidx*) } }"
    root = tree({"a.c": source, "a.ld": script})
    database, compiler = root / "compile_commands.json", "llearn-cc -mcpu=cortex-m4 -mthumb -flto"
    command = f"{compiler} -Os -c a.c && {compiler} -nostdlib -T a.ld -Wl,--gc-sections a.o"
    shell(command, root, LLEARN_LIKE="arm-none-eabi-gcc", LLEARN_RECORD=str(database))
    project, budget = Project.open(database), Budget(compiles=5)
    summary = tune_policy(project, "size", tmp_path / "p.json", toolchain, budget=budget)
    (row,) = (row for row in summary.comparison.baselines if "gcc" in row.compiler)
    assert "-fno-lto" in row.flags
    assert row.flash > 8
