"""Fixtures that build a program, study it, and read the page."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from llearn.blocks import find_model
from llearn.core import Project
from llearn.workflows import study

# The kernels run for a set CPU time, so that their shares are the same on any machine.
WORKLOAD = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}
#define FOR(seconds, work) for (double end = now() + seconds; now() < end;) for (int n = 0; n < 50; n++) work
"""


@pytest.fixture(scope="session")
def build():
    """Compile a folder's sources, which may include workload.h, into a program beside it."""

    def compile_and_link(root, command):
        (root / "workload.h").write_text(WORKLOAD)
        program = root.with_name(f"{root.name}-{re.sub(r'\W', '', command)}")
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        subprocess.run(
            f"{command} *.c* -lm -o {program}", shell=True, cwd=root, env=env, check=True
        )
        return program

    return compile_and_link


@pytest.fixture(scope="session")
def studying(toolchain, tmp_path_factory):
    def run(root, flags=(), **options):
        output = tmp_path_factory.mktemp("study")
        return study(
            Project.open(root, flags=flags),
            output,
            toolchain,
            model=find_model("skylake"),
            **options,
        )

    return run


@pytest.fixture(scope="session")
def section():
    """The text of a page from one anchor to the next heading, with its listings' margins."""

    def read(summary, anchor):
        page = summary.report.read_text()
        part = re.search(
            rf'id="{anchor}">(.*?)(<h2|<details class="row loop"|<footer)', page, re.S
        )[1]
        part = re.sub(r'<span[^>]*data-margin="([^"]*)"[^>]*>', r"\n\1 ", part).replace(
            "<td", " <td"
        )
        return re.sub(r" +", " ", html.unescape(re.sub(r"<[^>]*>", "", part)))

    return read
