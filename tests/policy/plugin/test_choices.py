"""Each kind of choice does what its name says, to the function that it is for."""

import re

import pytest

from llearn.policy import Policy
from llearn.policy.choices import DEFER, function_choices, module_options
from llearn.policy.compile.objects import Elf
from llearn.policy.plan import Plan, Recipe

SWITCH = "switch (x) {" + "".join(f"case {n}: g{n}(); break;" for n in range(8)) + "}"
TWO_SWITCHES = "".join(f"void g{n}(void);" for n in range(8)) + (
    f"void one(int x) {{ {SWITCH} }} void two(int x) {{ {SWITCH} }}"
)
CALLS = "long use(long, long, long); volatile long sink;" + "".join(
    f"void f{n}(long a, long b) {{ sink = {n}; use(a, b, 70000); sink = a + {n}; use(b, a, 70000); sink = b; }}"
    for n in range(12)
)


@pytest.fixture
def under(toolchain, tmp_path):
    """Give the environment in which llearn-cc applies a plan."""

    def environment(plan):
        Policy("size", toolchain.version, [plan]).save(tmp_path / "p.json")
        return {"LLEARN_POLICY": str(tmp_path / "p.json")}

    return environment


@pytest.mark.parametrize("choice", ["run lower-switch", "attribute no-jump-tables=true"])
def test_one_function_loses_its_jump_table(tree, shell, under, choice):
    root, plan = tree({"a.c": TWO_SWITCHES}), Plan(allocate={"one": Recipe(choices=(choice,))})
    assembly = shell("llearn-cc -Oz -S a.c -o -", root, **under(plan)).stdout
    assert re.findall(r"^\.LJTI(\d)", assembly, re.M) == ["1"]


@pytest.mark.parametrize(
    ("choice", "option"),
    [
        ("skip Loop Strength Reduction", "-disable-lsr"),
        ("skip block-placement", "-disable-block-placement"),
        ("set pre-RA-sched=list-burr", "-pre-RA-sched=list-burr"),
    ],
)
def test_a_choice_is_llvms_own_option_for_one_function(tree, shell, under, choice, option):
    body = "(long *p, int n) { long s = 0; for (int i = 0; i < n; i++) { if (p[i * 5] > s) s = g(p[i * 5 + 1] * s + n, s ^ n, p[3]); else if (!p[i]) return 7; } return s; }"
    root = tree({"a.c": "long g(long, long, long);" + "".join(f"long {n}{body}" for n in "abc")})

    def functions(flags="", **env):
        text = shell(f"llearn-cc -Oz {flags} -S a.c -o -", root, **env).stdout
        return re.findall(r"^\w:.*?^\.Lfunc_end", text, re.M | re.S)

    plain, everywhere = functions(), functions(f"-mllvm {option}")
    chosen = functions(**under(Plan(allocate={"b": Recipe(choices=(choice,))})))
    assert plain[1] != everywhere[1]
    assert chosen == [plain[0], everywhere[1], plain[2]]


@pytest.mark.parametrize("family", ["arm", "riscv", "aarch64", "x86"])
def test_llvm_has_every_option_that_a_choice_sets(family, each_toolchain):
    choices = function_choices(family) + module_options(family, is_full_link=True)
    settings = [f"-{choice[4:]}" for choice in choices if choice.startswith("set ")]
    assert ".file" in each_toolchain.ask("llc", *settings, stdin="define void @f() { ret void }")


def test_outlining_by_bytes_shares_a_call_with_its_arguments(tree, shell, under):
    main = (
        '#include <stdio.h>\nlong use(long a, long b, long c) { return printf("%ld %ld %ld,", a, b, c); }'
        "void f0(long, long), f11(long, long); int main(void) { f0(1, 2); f11(3, 4); }"
    )
    root = tree({"a.c": CALLS, "main.c": main})
    build = "llearn-cc -Oz -fno-asynchronous-unwind-tables -c a.c && cc a.o main.c && ./a.out"
    sizes = []
    for env in ({}, under(Plan(options=("outline by-bytes",)))):
        assert shell(build, root, **env).stdout == "1 2 70000,2 1 70000,3 4 70000,4 3 70000,"
        sizes.append(Elf((root / "a.o").read_bytes()).size().text)
    assert sizes[1] < 0.85 * sizes[0]
    assert re.search(r"jmp.*\n.*R_X86_64_PLT32\s+use", shell("objdump -dr a.o", root).stdout)


def test_outlining_by_bytes_shares_an_epilogue_only_without_unwind_tables(tree, shell, under):
    body = "(long a, long b, long c, long d, long e) { g(N); return g(a) + g(b) + g(c) * g(d) - e * N; }"
    source = "long g(long);" + "".join(f"long f{n}{body.replace('N', str(n))}" for n in range(3, 9))
    main = "long g(long x) { return x; } long f5(); int main() { return f5(1l, 2l, 3l, 9l, 4l); }"
    root, env = tree({"a.c": source, "main.c": main}), under(Plan(options=("outline by-bytes",)))
    copies = []
    for flags in ("-fno-asynchronous-unwind-tables", ""):
        shell(
            f"llearn-cc -Oz {flags} -fno-addrsig -S a.c && cc a.s main.c && ./a.out",
            root,
            10,
            **env,
        )
        copies.append(len(re.findall(r"popq\s+%r15", (root / "a.s").read_text())))
    assert copies[0] <= 2 < copies[1] == 6


def test_like_tails_are_merged_though_other_blocks_go_to_the_same_place(tree, shell, under):
    cases = "".join(
        f"case {n}: g{n % 2}({n}); p->code = {n + 40}; p->text = 0; warn(p); break;"
        for n in range(6)
    )
    source = f"""struct S {{ int code; char *text; }}; void g0(int), g1(int), warn(struct S *), end(void);
        void f(struct S *p, int x) {{
          switch (x) {{ {cases} case 6: g0(0); g1(1); break; case 7: g1(2); g0(3); }} end(); }}"""
    root, counts = tree({"a.c": source}), []
    for env in ({}, under(Plan(allocate={"f": Recipe(choices=("merge-tails 1",))}))):
        assembly = shell("llearn-cc -Oz -S a.c -o -", root, **env).stdout
        counts.append(len(re.findall(r"movl\s+\S+, \(%r\w+\)", assembly)))
    assert counts == [6, 1]


def test_ordering_brings_a_function_within_a_short_call_of_its_caller(tree, shell, under):
    stores = "".join(f"sink = {n};" for n in range(1500))
    source = f"""volatile int sink;
        __attribute__((noinline)) void callee(void) {{ sink = 1; }}
        void large(void) {{ {stores} }}
        void _start(void) {{ {"callee();" * 20} sink = 2; }}"""
    root = tree({"a.c": source})
    build = "llearn-cc --target=riscv32-none-elf -march=rv32imc -Oz -fuse-ld=lld -nostdlib a.c"
    sizes = []
    for env in ({}, under(Plan(options=("order by-calls",)))):
        shell(build, root, **env)
        sizes.append(Elf((root / "a.out").read_bytes()).function_sizes()["_start"])
    assert sizes[0] - sizes[1] == 2 * 20


@pytest.mark.parametrize(("condition", "is_deferred"), [("wanted(x)", True), ("wanted(0)", False)])
def test_optimisation_is_not_deferred_if_dead_code_would_reach_the_linker(
    tree, shell, under, toolchain, condition, is_deferred
):
    source = f"""void debug(void); static int wanted(int x) {{ return x > 3; }}
        int f(int x) {{ if ({condition}) debug(); return x; }}"""
    root, env = tree({"a.c": source}), under(Plan(link="full", options=(DEFER,)))
    command = f"llearn-cc -Oz -g -flto -c a.c && {toolchain.tool('llvm-dis')} a.o -o -"
    ir = shell(command, root, **env).stdout
    assert ("@wanted" in ir) == is_deferred
    assert "DICompileUnit" in ir


def test_deferred_cxx_keeps_one_copy_of_an_inline_function(tree, shell, under):
    header = "inline int next() { static int count; return ++count; }"
    main = f"{header} int other(); int main() {{ next(); other(); return next(); }}"
    root = tree({"a.cpp": f"{header} int other() {{ return next(); }}", "main.cpp": main})
    env = under(Plan(link="full", options=(DEFER,)))
    shell("llearn-c++ -Oz -flto a.cpp main.cpp && ./a.out", root, 3, **env)
