"""Whatever a rework does, the program gives the same results."""

import random

import pytest
from msgspec.structs import replace

from llearn.core import Project, UserError
from llearn.policy import Policy
from llearn.policy.choices import OFFSETS, speed_choices
from llearn.policy.compile.builder import Builder
from llearn.policy.plan import Experiment, Plan, Recipe, Rework
from llearn.policy.plugin import load_plugin
from llearn.policy.speed.moves.steps import AT_BRANCHES, AT_LOOPS, FOR_A_FUNCTION

# `null` and `fixed` fault if they are touched, and `zero` if it divides. Only dead code does so.
HEAD = """
#include <stdint.h>
int helper(int x, int y) { int s = 0; for (int i = 0; i < (x & 7); i++) s += y * i ^ s; return s; }
"""
SIGNATURE = "uint64_t f%d(uint32_t *a, float *x, int n, int *null, int *fixed, int zero, int64_t d)"
STATEMENTS = [
    "s += a[i] * 3;",
    "t ^= s >> 3;",
    "a[i] = t + i;",
    "a[(s + i) & 63] += 7;",
    "sum += x[i] * 1.7f;",
    "x[i] = x[i] * 0.3f + sum;",
    "sum = a[i] & 4 ? sum : x[i];",
    "s += helper(a[i] & 255, i);",
    "if (zero) s += *null;",
    "if (zero > a[i]) *fixed = s;",
    "if (a[i] & 3) s += t / (a[i] & 3);",
    "if (zero) s += t % zero;",
    "s += a[i] / (uint32_t)d + (int32_t)a[i] % (int32_t)d + (int16_t)a[i] / (int16_t)d;",
    "t += t * 0x9E3779B97F4A7C15 % (uint64_t)d + (int64_t)(t << 20) / d + (int64_t)t % d;",
    "for (uint32_t bits = a[i] & 0x1111; bits; bits &= bits - 1) s += bits;",
    "for (int j = 0; j < 5; j++) t += a[j] ^ i;",
    "switch (a[i] & 7) { case 0: s++; break; case 1: t *= 3; case 2: s ^= t; break; case 5: t--; }",
    "if ((a[i] & 1023) == 5) break;",
    "if (a[i] & 16) continue;",
]
MAIN = """
#include <stdint.h>
#include <stdio.h>
%s
int main(void) {
  static const int fixed = 1;
  static const int64_t divisors[] = {1, 2, 7, -3, 641, -32768, 0x7FFFFFFF7FFF7FFF, 0x180008001};
  uint32_t a[64], seed = 1;
  float x[64];
  for (int round = 0; round < 160; round++) {
    for (int i = 0; i < 64; i++) a[i] = seed = seed * 1664525 + 1013904223, x[i] = seed / 3e7f, a[i] ^= seed >> 13;
    %s
  }
}
"""
FUNCTIONS = 12


def random_block(chance, depth):
    statements = []
    for _ in range(chance.randint(1, 3)):
        if depth and chance.random() < 0.5:
            test = chance.choice(["a[i] & 1", "s < t", "a[i] & 2 && s & 1", "x[i] > sum || t & 8"])
            sides = random_block(chance, depth - 1), random_block(chance, depth - 1)
            statements.append(f"if ({test}) {{ {sides[0]} }} else {{ {sides[1]} }}")
        else:
            statements.append(chance.choice(STATEMENTS))
    return " ".join(statements)


def random_program(chance):
    functions = "".join(
        f"{SIGNATURE % n} {{ uint64_t s = 1, t = 2; float sum = 0;\n"
        f"for (int i = 0; i < n; i++) {{ {random_block(chance, n % 3)} }}\n"
        "union { float f; uint32_t u; } bits = {sum}; return s + 3 * t + bits.u; }\n"
        for n in range(FUNCTIONS)
    )
    call = 'printf("%%lx\\n", f%d(a, x, round %% 65, 0, (int *)&fixed, 0, divisors[round %% 8]));'
    declarations = "".join(f"{SIGNATURE % n};" for n in range(FUNCTIONS))
    calls = "".join(call % n for n in range(FUNCTIONS))
    return {"f.c": HEAD + functions, "main.c": MAIN % (declarations, calls)}


@pytest.fixture
def rework(toolchain, shell):
    """Build f.c and main.c with reworks, which a function makes from each function's sites."""

    def build(root, names, make, flags="-O3", inline=()):
        builder = Builder(toolchain, load_plugin(toolchain))
        [module] = Project.open(root / "f.c", flags=flags.split()).modules
        held = dict.fromkeys(names, Recipe(rework=Rework(inline)))
        found = builder.build(module, Experiment(allocate=held, report_sites=True)).report.sites
        recipes = {}
        for name, own in found.items():
            recipe = make(own.sites)
            recipes[name] = replace(
                recipe, rework=replace(recipe.rework, inline=inline, shape=own.shape)
            )
        Policy("speed", toolchain.version, [Plan(allocate=held | recipes)]).save(root / "p.json")
        verified = f"llearn-cc {flags} -mllvm -verify-machineinstrs -fverify-intermediate-code"
        done = shell(
            f"{verified} f.c main.c -lm -o tuned", root, LLEARN_POLICY=str(root / "p.json")
        )
        assert not done.stderr
        shell(f"llearn-cc {flags} f.c main.c -lm -o plain", root)
        return found

    return build


def at_every(kind, *steps):
    def make(sites):
        numbers = [n for n, s in enumerate(sites) if (s.loop if kind == "loop" else s.kind == kind)]
        return Recipe(rework=Rework(steps=tuple(f"{s} at {n}" for n in numbers for s in steps)))

    return make


def code_of(shell, root, program, function="f"):
    return shell(f"objdump -d --no-show-raw-insn --disassemble={function} {program}", root).stdout


@pytest.mark.parametrize("seed", range(4))
def test_random_reworks_change_no_result(tree, rework, shell, seed):
    chance = random.Random(seed)

    def make(sites):
        steps = chance.sample(FOR_A_FUNCTION, chance.randint(0, 2))
        weights = {}
        for number, site in enumerate(sites):
            offered = AT_BRANCHES | (AT_LOOPS if site.loop else {})
            verbs = (verb for verb in offered if chance.random() < 0.35)
            steps += [f"{verb} {chance.choice(offered[verb][:4])} at {number}" for verb in verbs]
            weights[str(number)] = tuple(chance.choice([1, 50, 4096]) for _ in site.successors)
        choices = (chance.choice(OFFSETS), *chance.sample(speed_choices("x86"), 1))
        return Recipe(choices=choices, rework=Rework(weights=weights, steps=tuple(steps)))

    root, names = tree(random_program(chance)), [f"f{n}" for n in range(FUNCTIONS)]
    found = rework(root, names, make, ["-O3", "-O2 -g"][seed % 2], ("helper",) * (seed // 2 % 2))
    assert len(found) == FUNCTIONS
    assert shell("./tuned", root).stdout == shell("./plain", root).stdout


def one_function(tree, function, call):
    main = f"#include <stdio.h>\n{function.partition('{')[0]};\nint main(void) {{ {call} }}"
    return tree({"f.c": function, "main.c": main})


def test_a_predicated_store_neither_branches_nor_happens(tree, rework, shell):
    function = "int f(int *p, int x, int y) { if (x > y) *p = x / y; return 1; }"
    call = 'int v = 5; f(0, -1, 0); f(&v, 1, 2); printf("%d ", v); f(&v, 9, 2); printf("%d", v);'
    root = one_function(tree, function, call)
    rework(root, ["f"], at_every("branch", "predicate 1"))
    assert shell("./tuned", root).stdout == "5 4"
    assert "\tj" in code_of(shell, root, "plain")
    assert "\tj" not in code_of(shell, root, "tuned")


def test_a_reciprocal_gives_every_quotient_at_the_ends_of_the_range(tree, rework, shell):
    function = """void f(unsigned long *v, int n, unsigned long d, unsigned long *out) {
      for (int i = 0; i < n; i++) {
        *out++ = v[i] / d, *out++ = (long)v[i] % (long)(d + (d == -1ul));
        *out++ = (unsigned)v[i] % ((unsigned)d | !(unsigned)d), *out++ = (signed char)v[i] / ((signed char)d | 1);
      } }"""
    call = """unsigned long v[192], out[768];
      for (int i = 0; i < 192; i++) v[i] = (2ul << i / 3) + i % 3 - 2;
      for (int d = 1; d < 192; d++) if (v[d] + 1 > 1) {
        f(v, 192, v[d], out); for (int i = 0; i < 768; i++) printf("%lx\\n", out[i]); }"""
    root = one_function(tree, function, call)
    rework(root, ["f"], at_every("loop", "reciprocals 1"))
    assert shell("./tuned", root).stdout == shell("./plain", root).stdout
    assert "mul" not in code_of(shell, root, "plain")
    assert "mul" in code_of(shell, root, "tuned")


SUM = "float f(float *x, int n) { float s = 0; for (int i = 0; i < n; i++) s += x[i]; return s; }"
CALL_SUM = (
    'float x[999]; for (int i = 0; i < 999; i++) x[i] = 1.f / (i + 1); printf("%a", f(x, 999));'
)


def test_a_width_does_not_reorder_a_sum_of_floats(tree, rework, shell):
    root = one_function(tree, SUM, CALL_SUM)
    rework(root, ["f"], at_every("loop", "vectorise 4", "interleave 4"))
    assert shell("./tuned", root).stdout == shell("./plain", root).stdout


@pytest.mark.parametrize(
    "flags", ["-O3 -ffast-math", "-O3 -ffp-contract=fast", "-O3 -fveclib=libmvec"]
)
def test_a_function_whose_rounding_is_up_to_llvm_is_not_reworked(tree, rework, flags):
    assert not rework(one_function(tree, SUM, CALL_SUM), ["f"], at_every("loop"), flags)


def test_unrolling_does_not_fuse_a_multiply_and_add_of_constants(tree, rework, shell):
    function = """double f(int n) { double x = 0.1;
      for (int i = 0; i < 120 && i != n; i++) x = x * x + -1.9; return x; }"""
    root = one_function(tree, function, 'printf("%a", f(-1));')
    rework(root, ["f"], at_every("loop", "repeat 120"))
    assert "mulsd" not in code_of(shell, root, "tuned")
    assert shell("./tuned", root).stdout == shell("./plain", root).stdout


def test_after_an_edit_the_steps_are_not_taken_at_other_sites(tree, rework, shell):
    root = one_function(tree, SUM, CALL_SUM)
    rework(root, ["f"], at_every("loop", "unroll 1"))
    assert code_of(shell, root, "tuned").count("addss") == 1
    (root / "f.c").write_text(SUM.replace("float s = 0;", "float s = n > 9 ? x[9] : 0;"))
    shell("llearn-cc -O3 f.c main.c -o tuned", root, LLEARN_POLICY=str(root / "p.json"))
    assert code_of(shell, root, "tuned").count("addss") > 4


@pytest.mark.parametrize("step", ["run mem2reg", "unroll 999 at 1", "omit verify", "unroll 2"])
def test_an_unknown_step_is_refused(tmp_path, step):
    plan = Plan(allocate={"f": Recipe(rework=Rework(steps=(step,)))})
    Policy("speed", "22.1.0", [plan]).save(tmp_path / "p.json")
    with pytest.raises(UserError, match="unknown choice"):
        Policy.load(tmp_path / "p.json")


def test_inlining_does_not_exchange_a_function_of_the_maths_library(tree, rework, shell):
    # The volatile stores keep LLVM from inlining it by itself.
    helper = "volatile int v; double power(double b, double x) { %s return __builtin_pow(b, x); }"
    function = "double f(double x) { return power(8, x); }"
    call = 'for (int i = 0; i < 99; i++) printf("%a ", f(i / 7.));'
    root = one_function(tree, function, call)
    (root / "f.c").write_text(helper % ("v++;" * 200) + function)
    rework(root, ["f"], at_every("loop"), inline=("power",))
    assert "<power>" in code_of(shell, root, "plain")
    assert "<pow@plt>" in code_of(shell, root, "tuned")
    assert shell("./tuned", root).stdout == shell("./plain", root).stdout
