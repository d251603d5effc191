"""Small programs with something to gain."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from llearn.policy.choices import DEFER, OMISSIONS, module_options
from llearn.policy.plan import Plan, Recipe
from llearn.policy.search.knobs.recipes import after_move, recipe_moves

FREESTANDING = "".join(
    f"""
    static int pick{n}(int kind, int a, int b) {{ return kind ? a * {n + 3} + b : sink(a, b, {n}); }}
    int use{n}(int x, int y) {{
      char buffer[{40 + 8 * n}];
      fill(buffer, x);
      if (x > {n}) return pick{n}(1, x, y) + buffer[y & 7];
      return sink(pick{n}(1, y, 2), sink(x, 1, 2), sink(3, y, 4)) + pick{n}(0, x, x) + pick{n}(1, 9, x);
    }}"""
    for n in range(12)
)
LIBRARY = "int sink(int, int, int); void fill(char *, int);\n" + FREESTANDING + "\n"
MAIN = (
    "#include <stdio.h>\n#include <string.h>\n"
    + "".join(f"int use{n}(int, int);\n" for n in range(12))
    + "int sink(int a, int b, int c) { return a ^ b * 3 ^ c; }\n"
    + "void fill(char *p, int x) { memset(p, x, 8); }\n"
    + "int main(void) { for (int i = 0; i < 20; i++) {"
    + "".join(f'printf("%d ", use{n}(i, 7 - i));' for n in range(12))
    + "} }\n"
)


def spilling(number):
    values = range(18 + number % 5)
    return f"""
    unsigned long tangle{number}(const unsigned long *p, int n) {{
      unsigned long {", ".join(f"v{i} = p[{i}]" for i in values)};
      for (int i = 0; i < n; i++) {{
        {" ".join(f"v{i} += v{(i * 7 + number) % len(values)} >> 3;" for i in values[::2])}
        if (p[i & 15] & 1) {{ {" ".join(f"v{i} ^= v{i - 1} * {i};" for i in values[1::2])} }}
        if (i % 9 == {number % 9}) v{number % 7} = mix(v1, v2);
      }}
      return {" ^ ".join(f"v{i}" for i in values)};
    }}"""


@pytest.fixture
def small(tree):
    return tree({"library.c": LIBRARY, "main.c": MAIN})


@pytest.fixture
def tangled(tree):
    calls = "".join(f'printf("%lu ", tangle{n}(p, 500));' for n in range(6))
    main = (
        "#include <stdio.h>\n"
        + "".join(f"unsigned long tangle{n}(const unsigned long *, int);\n" for n in range(6))
        + "unsigned long mix(unsigned long a, unsigned long b) { return a * 31 + b; }\n"
        + "int main(void) { unsigned long p[32]; for (int i = 0; i < 32; i++) p[i] = i * i + 3;"
        + f"{calls} }}\n"
    )
    tangles = "unsigned long mix(unsigned long, unsigned long);" + "".join(map(spilling, range(6)))
    return tree({"tangle.c": tangles, "main.c": main}, "tangled")


@pytest.fixture(scope="session")
def shell():
    """Run a shell command with llearn's programs on the path."""

    def run(command, cwd, status=0, **env):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | env
        done = subprocess.run(command, shell=True, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def random_plan():
    """Make a plan with random decisions of every kind for some functions."""

    def recipe(family, chance):
        made = Recipe()
        if chance.random() < 0.5:
            made = Recipe(eviction=tuple(chance.gauss() for _ in range(21)), eviction_noise=1)
        for move in chance.choices(recipe_moves(family), k=16):
            made = after_move(made, move, chance)
        return made

    def make(names, family, chance, link=None):
        options = module_options(family, is_full_link=link == "full") + ((DEFER,) if link else ())
        return Plan(
            link=link,
            options=tuple(option for option in options if chance.random() < 0.5),
            inline={
                n: {"*": "".join(chance.choices("01-", k=chance.randint(1, 3)))} for n in names
            },
            omit={name: (chance.choice(OMISSIONS),) for name in names},
            allocate={name: recipe(family, chance) for name in names},
        )

    return make
