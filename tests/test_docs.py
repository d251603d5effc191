"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# The backend's pages need LLVM's sources, so their examples are not run.
PAGES_WITH_EXAMPLES = [
    "study",
    "corpus",
    "blocks",
    "measuring",
    "inputs",
    "loops",
    "policy",
    "traces",
    "python",
    "guides/smaller-binary",
    "guides/why-is-it-slow",
    "guides/make-it-faster",
    "guides/data-for-code-models",
    "guides/learned-decisions",
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
def test_the_examples_of_a_page_run_in_order(page, example, noise, tmp_path):
    (tmp_path / "examples").symlink_to(example.parent)
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "1",
    }
    examples = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.S)
    assert examples
    for language, code in examples:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        with noise.skipping():
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links_of(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = re.findall(r"\]\(([^)\s]+)\)", without_code)
    return [link for link in links if not re.match(r"\w+:", link)]


def anchors_of(page):
    """GitHub puts a heading in lower case, drops its punctuation, and joins its words with hyphens."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## Contest C++\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#contest-c) [c](https://example.org) `f[0](x)`\n"
        "[d](gone.md) [e](#bottom) [f](other.md#a-comment)\n"
    )
    assert broken_links(page) == ["gone.md", "#bottom", "other.md#a-comment"]


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) <= listed
