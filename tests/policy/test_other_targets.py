"""Code that a policy makes for other CPUs gives the same results, when QEMU runs it."""

import random
import re
import shutil

import pytest

from llearn.core import Project
from llearn.policy import Budget, Policy, evaluate_policy, tune_policy

TARGETS = {
    "aarch64": "--target=aarch64-linux-gnu",
    "arm": "--target=thumbv7m-none-eabi -mcpu=cortex-m3",
    "riscv32": "--target=riscv32-none-elf -march=rv32imc",
    "riscv64": "--target=riscv64-linux-gnu",
}
NO_UNWIND_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
# It needs no library: it writes its results and exits through Linux's system calls.
START = r"""
#if __aarch64__
#define CALL(n) "mov x8, #" #n "\n svc 0\n ret\n"
asm(".globl put, quit\n put:" CALL(64) "quit:" CALL(93));
#elif __arm__
#define CALL(n) "push {r7, lr}\n movs r7, #" #n "\n svc 0\n pop {r7, pc}\n"
asm(".globl put, quit\n .thumb_func\n put:" CALL(4) ".thumb_func\n quit:" CALL(1));
#else
#define CALL(n) "li a7, " #n "\n ecall\n ret\n"
asm(".globl put, quit\n put:" CALL(64) "quit:" CALL(93));
#endif
typedef unsigned long Word;
void put(long, const void *, long), quit(long);
Word tangle0(const Word *, int), tangle3(const Word *, int), tangle4(const Word *, int);
Word mix(Word a, Word b) { return a * 31 + b; }
void _start(void) {
  static Word p[32], results[3];
  for (int i = 0; i < 32; i++) p[i] = i * i + 3;
  results[0] = tangle0(p, 500), results[1] = tangle3(p, 500), results[2] = tangle4(p, 500);
  put(1, results, sizeof results);
  quit(0);
}
"""


@pytest.fixture(params=TARGETS)
def target(request):
    if not shutil.which(f"qemu-{request.param}"):
        pytest.skip("qemu-user is not installed")
    return request.param


def check_against_plain(shell, root, target, level, policy):
    (root / "start.c").write_text(START)
    compiler = (
        f"llearn-cc {TARGETS[target]} -fno-pic {NO_UNWIND_TABLES} -mllvm -verify-machineinstrs"
    )
    shell(f"{compiler} -O1 -c start.c", root)
    outputs = []
    for name, env in (("plain", {}), ("other", {"LLEARN_POLICY": str(policy)})):
        assert not shell(f"{compiler} {level} -c tangle.c -o {name}.o", root, **env).stderr
        shell(f"{compiler} -fuse-ld=lld -nostdlib -static start.o {name}.o -o {name}", root)
        outputs.append(shell(f"timeout 20 qemu-{target} {name} | od -An -tx1", root).stdout.split())
    assert (root / "plain.o").read_bytes() != (root / "other.o").read_bytes()
    assert outputs[0] == outputs[1]
    assert len(outputs[0]) in (12, 24)


def test_the_shipped_speed_policy_keeps_results(tangled, shell, target):
    check_against_plain(shell, tangled, target, "-O2", "speed")


def test_a_policy_tuned_for_size_keeps_results(tangled, shell, toolchain, target, tmp_path):
    flags = [*TARGETS[target].split(), *NO_UNWIND_TABLES.split(), "-fno-pic", "-Oz"]
    project, policy = Project.open(tangled / "tangle.c", flags=flags), tmp_path / "p.json"
    tune_policy(project, "size", policy, toolchain, budget=Budget(compiles=40))
    check_against_plain(shell, tangled, target, "-Oz", policy)


def test_random_choices_keep_results(tangled, shell, toolchain, target, random_plan, tmp_path):
    family, chance = target.removesuffix("32").replace("riscv64", "riscv"), random.Random(target)
    for _ in range(3):
        plan = random_plan([f"tangle{n}" for n in range(6)], family, chance)
        Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
        check_against_plain(shell, tangled, target, "-Oz", tmp_path / "p.json")


@pytest.mark.parametrize("target", ["riscv32", "riscv64"], indirect=True)
def test_shared_saves_need_no_runtime_library(tangled, shell, toolchain, target, tmp_path):
    plan = {"allocate": {"*": {"choices": ["share saves"]}}}
    Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
    check_against_plain(shell, tangled, target, "-Oz", tmp_path / "p.json")
    calls = shell(f"{toolchain.tool('llvm-objdump')} -r other.o", tangled).stdout
    assert calls.count("__riscv_save_12") == 6


@pytest.mark.parametrize("target", ["aarch64"], indirect=True)
def test_aarch64_shares_saves_in_hidden_helpers_unless_it_has_unwind_tables(
    tangled, shell, toolchain, target, tmp_path
):
    policy, plan = tmp_path / "p.json", {"allocate": {"tangle3": {"choices": ["share saves"]}}}
    Policy("size", toolchain.version, [plan]).save(policy)
    check_against_plain(shell, tangled, target, "-Oz", policy)
    listing = shell(f"{toolchain.tool('llvm-objdump')} -tr other.o", tangled).stdout
    assert len(re.findall(r"R_AARCH64\w+ +OUTLINED_FUNCTION_PROLOG", listing)) == 1
    assert re.search(r"\.hidden OUTLINED_FUNCTION_PROLOG", listing)
    command = f"llearn-cc {TARGETS[target]} -Oz -S tangle.c -o -"
    assert (
        shell(command, tangled, LLEARN_POLICY=str(policy)).stdout == shell(command, tangled).stdout
    )


@pytest.mark.parametrize("target", ["riscv32"], indirect=True)
def test_an_outlined_call_returns_when_its_callers_are_tuned_for_another_cpu(
    tangled, shell, toolchain, target, tmp_path
):
    calls = "".join(f"sink = mix(sink, 0x12345678); sink += p[{n}];" for n in range(8))
    source = "typedef unsigned long W; W mix(W, W); volatile W sink;" + "".join(
        f"W tangle{n}(const W *p, int n) {{ {calls} return sink + {n}; }}" for n in (0, 3, 4)
    )
    (tangled / "tangle.c").write_text(source)
    recipes = {"*": {"choices": ["attribute tune-cpu=rocket"]}}
    plan = {"options": ["outline by-bytes"], "allocate": recipes}
    Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
    check_against_plain(shell, tangled, target, "-Oz", tmp_path / "p.json")


def test_a_shared_prologue_comes_before_any_temporary_is_in_use(tree, shell, toolchain, tmp_path):
    root = tree(
        {"a.c": "int g(int); int f(int x) { if (x > 9) return 0; return g(x) + g(x + 1); }"}
    )
    plan = {"allocate": {"*": {"choices": ["share saves"]}}}
    Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
    command = f"llearn-cc {TARGETS['riscv32']} -Oz -S a.c -o -"
    first_instruction = re.compile(r"^f:.*?^\t(\w.*?)$", re.M | re.S)
    stock = shell(f"{command} -msave-restore", root).stdout
    assert "__riscv_save" not in first_instruction.search(stock)[1]
    ours = shell(command, root, LLEARN_POLICY=str(tmp_path / "p.json")).stdout
    assert "__riscv_save" in first_instruction.search(ours)[1]


def test_stock_builds_for_aarch64_try_shared_prologues(tangled, toolchain):
    flags = [TARGETS["aarch64"], *NO_UNWIND_TABLES.split(), "-Oz"]
    project = Project.open(tangled / "tangle.c", flags=flags)
    plain, shared = evaluate_policy([project], "size", toolchain).projects[0].baselines
    assert shared.flags == "-Oz -mllvm -homogeneous-prolog-epilog"
    assert shared.flash < plain.flash
