"""No policy changes what a program does, whether it builds, or the order of size of a frame."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from llearn.policy import Policy, policy_flags
from llearn.policy.search.size import trained_plan

PROGRAMS = sorted(Path(__file__).with_name("programs").iterdir())
# At other levels, LLVM itself inlines what breaks these.
ONLY_AT_OZ = ("asm-label.c", "deep-stack.c", "frames.c")
KNOWN_OUTPUTS = {"asm-clobbers-rbp.c": "872\n", "deep-stack.c": "depth 0\ndepth 1\n"}


@pytest.fixture
def outcome(toolchain, tmp_path):
    """Build and run a program, and give what it printed and the size of each frame."""

    def run(source, level, flags=()):
        clang = [toolchain.tool("clang"), *toolchain.host_flags, *flags, level, "-fstack-usage"]
        subprocess.run([*clang, "-fno-pie", "-c", source, "-o", tmp_path / "x.o"], check=True)
        subprocess.run(["c++", "-no-pie", tmp_path / "x.o", "-o", tmp_path / "x"], check=True)
        frames = re.findall(r":(\w+)\t(\d+)\t", (tmp_path / "x.su").read_text())
        printed = subprocess.check_output([tmp_path / "x"], text=True)
        return printed, {name: int(size) for name, size in frames}

    return run


@pytest.mark.parametrize("goal", ["size", "speed"])
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.name)
def test_random_policies_change_nothing_but_the_code(
    source, goal, outcome, random_plan, toolchain, tmp_path
):
    level = "-Oz" if goal == "size" or source.name in ONLY_AT_OZ else "-O2"
    printed, frames = outcome(source, level)
    assert printed == KNOWN_OUTPUTS.get(source.name, printed)
    ir = toolchain.ask("clang", *toolchain.host_flags, "-S", "-emit-llvm", source, "-o-")
    names = re.findall(r"^(?:define|declare) [^@]*@(\w+)", ir, re.M)
    chance = random.Random(source.name + goal)
    every = [
        {"inline": {name: {"*": rule} for name in names}, "allocate": {"*": {"frame_pointer": 1}}}
        for rule in "01"
    ]
    plans = [
        trained_plan("x86") if goal == "size" else Policy.load(goal).plans[0],
        *every,
        *(random_plan(names, "x86", chance) for _ in range(5)),
    ]
    for plan in plans:
        Policy(goal, toolchain.version, [plan]).save(tmp_path / "policy.json")
        found, own_frames = outcome(
            source, level, policy_flags(tmp_path / "policy.json", toolchain)
        )
        assert found == printed, plan
        for name in frames.keys() & own_frames.keys():
            assert own_frames[name] <= 1.25 * frames[name] + 128, (name, plan)


def test_a_recursion_keeps_its_frame_to_the_byte(outcome, toolchain, tmp_path):
    source = PROGRAMS[0].with_name("deep-stack.c")
    plan = {"inline": {"leaf": {"*": "1"}}, "allocate": {"*": {"frame_pointer": 1}}}
    Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
    plain, tuned = (
        outcome(source, "-Oz", f)[1] for f in ([], policy_flags(tmp_path / "p.json", toolchain))
    )
    assert (tuned["even"], tuned["odd"]) == (plain["even"], plain["odd"])


@pytest.mark.parametrize(
    ("body", "rule", "status"), [("opaque(p[i])", "1", 1), ("twice(p[i])", "0", 0)]
)
def test_a_loop_pragma_is_met_or_not_as_with_plain_clang(tree, shell, tmp_path, body, rule, status):
    source = f"""int opaque(int); static int twice(int x) {{ return 2 * x; }}
        void f(int *p, int n) {{
          #pragma clang loop vectorize(enable)
          for (int i = 0; i < n; i++) p[i] = {body};
        }}"""
    root = tree({"a.c": source})
    Policy("speed", "22.1.0", [{"inline": {"twice": {"*": rule}}}]).save(tmp_path / "p.json")
    for env in ({}, {"LLEARN_POLICY": str(tmp_path / "p.json")}):
        done = shell("llearn-cc -O2 -Werror -c a.c", root, status, **env)
        assert ("not vectorized" in done.stderr) == bool(status)


@pytest.mark.parametrize("kind", ["full", "thin"])
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.name)
def test_random_policies_change_nothing_under_lto(
    source, kind, random_plan, shell, toolchain, tmp_path
):
    compiler = "llearn-c++" if source.suffix == ".cpp" else "llearn-cc"
    command = f"{compiler} -Oz -fno-pie -no-pie -flto={kind} -fuse-ld=lld {source} -o x && ./x"
    printed = shell(command, tmp_path).stdout
    ir = toolchain.ask("clang", *toolchain.host_flags, "-S", "-emit-llvm", source, "-o-")
    names = re.findall(r"^(?:define|declare) [^@]*@(\w+)", ir, re.M)
    chance, policy = random.Random(source.name + kind), tmp_path / "policy.json"
    for plan in (random_plan(names, "x86", chance, kind) for _ in range(2)):
        Policy("size", toolchain.version, [plan]).save(policy)
        done = shell(command, tmp_path, LLEARN_POLICY=str(policy))
        assert (done.stdout, done.stderr) == (printed, ""), plan


def test_assembly_in_one_function_does_not_fix_the_inlining_of_a_whole_program(
    tree, shell, tmp_path
):
    source = """static volatile int sink;
        static void trap(void) { asm volatile("xorl %%eax, %%eax" ::: "eax"); }
        static void work(void) { sink = 1; sink = 2; }
        int main(void) { work(); trap(); return 0; }"""
    root = tree({"a.c": source})
    rules = {name: {"*": "0"} for name in ("work", "trap")}
    Policy("size", "22.1.0", [{"inline": rules}]).save(tmp_path / "p.json")
    symbols = shell(
        "llearn-cc -Oz -c a.c && nm -j a.o", root, LLEARN_POLICY=str(tmp_path / "p.json")
    )
    assert symbols.stdout.split() == ["main", "sink", "work"]


def test_a_policy_cannot_set_any_option_of_llvms(tree, shell, tmp_path):
    plan = {"allocate": {"*": {"choices": ["set info-output-file=written"]}}}
    Policy("size", "22.1.0", [plan]).save(tmp_path / "p.json")
    root = tree({"a.c": "int f(void) { return 0; }"})
    done = shell("llearn-cc -Oz -c a.c", root, 2, LLEARN_POLICY=str(tmp_path / "p.json"))
    assert "unknown choice" in done.stderr
