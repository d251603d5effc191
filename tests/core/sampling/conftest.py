"""Programs whose use of time is known, and ways to look at a recording of them."""

import functools
import platform
import subprocess
from collections import Counter
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(autouse=True)
def only_on_x86():
    if platform.machine() != "x86_64":
        pytest.skip("callers are found only on x86-64")


@pytest.fixture(scope="session")
def build(toolchain, tmp_path_factory):
    """Compile and link files of `programs/`, once for each list of arguments."""

    @functools.cache
    def build(*arguments, name="program"):
        path = tmp_path_factory.mktemp("built") / name
        clang = [toolchain.tool("clang"), *toolchain.host_flags, "-O2", "-g", "-w"]
        subprocess.run([*clang, *arguments, "-o", path], cwd=PROGRAMS, check=True)
        return path

    return build


@pytest.fixture(scope="session")
def split(build):
    return build("split.c", "hot.c", "-pthread", "-Wl,--build-id", name="split")


@pytest.fixture(scope="session")
def callers(build):
    return build("callers.c", "-lm", name="callers")


@pytest.fixture(scope="session")
def names():
    """Name the functions of a stack."""

    def names(recording, stack):
        return [
            recording.images[image].function_at(address - min(depth, 1)).symbol
            if image in recording.images
            else image
            for depth, (image, address) in enumerate(stack)
        ]

    return names


@pytest.fixture(scope="session")
def shares(names):
    """The share of each function itself or, if `inclusive`, with what it calls."""

    def shares(recording, inclusive=False):
        totals = Counter()
        for stack, share in recording.stacks.items():
            for name in set(names(recording, stack if inclusive else stack[:1])):
                totals[name] += share
        return totals

    return shares


@pytest.fixture(scope="session")
def check_split(shares):
    """Check that `hot` has three quarters of a recording, and `cold` one."""

    def check(recording):
        found = shares(recording, inclusive=True)
        assert sum(recording.stacks.values()) == pytest.approx(1)
        assert (found["hot"], found["cold"]) == pytest.approx((0.75, 0.25), abs=0.08)

    return check


@pytest.fixture(scope="session")
def check_callers(shares):
    """Check that the time of `callers.c` reaches the four functions that caused it."""

    def check(recording):
        inclusive, own = shares(recording, inclusive=True), shares(recording)
        functions = ["descends", "copies", "raises", *["reads"] * recording.has_kernel]
        for function in functions:
            assert inclusive[function] == pytest.approx(1 / len(functions), abs=0.08)
            assert own[function] < 0.05
        assert inclusive["main"] > 0.93

    return check
