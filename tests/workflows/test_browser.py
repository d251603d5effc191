"""The report, as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.browser

# The page has no scripts and forbids them, so this is added to a copy without that rule.
PROBE = """<script>
const top_of = element => element.getBoundingClientRect().top;
const links = [...document.querySelectorAll('a')].map(a => a.getAttribute('href'));
const hottest = [...document.querySelectorAll('#loop-1 .listing span')].find(line => line.style.getPropertyValue('--heat'));
const facts = {
  first_card: document.querySelector('.card').innerText,
  first_card_top: top_of(document.querySelector('.card')),
  broken_links: links.filter(link => !document.querySelector(link)),
  hot_line_colour: hottest && getComputedStyle(hottest).backgroundColor,
  plots: [...document.querySelectorAll('figure svg')].map(svg => svg.getBoundingClientRect().width),
  requests: performance.getEntriesByType('resource').length,
};
document.querySelectorAll('details').forEach(details => details.open = true);
facts.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
document.body.innerHTML = '<output></output>';
document.querySelector('output').textContent = JSON.stringify(facts);
</script>"""


@pytest.fixture
def laid_out(tmp_path):
    def facts(page, width):
        copy = tmp_path / "page.html"
        copy.write_text(re.sub(r"<meta http-equiv[^>]*>", "", page.read_text()) + PROBE)
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        options = [
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            f"--user-data-dir={tmp_path}/chromium",
            *quiet,
        ]
        if os.geteuid() == 0:
            options.append("--no-sandbox")
        command = ["chromium", *options, f"--window-size={width},800", "--dump-dom", copy.as_uri()]
        shown = subprocess.run(
            command, capture_output=True, text=True, timeout=120, check=True
        ).stdout
        return json.loads(html.unescape(re.search("<output>(.*)</output>", shown)[1]))

    return facts


def test_a_measured_study_opens_with_advice_at_any_width(
    example, build, studying, laid_out, tmp_path
):
    root = shutil.copytree(example / "src", tmp_path / "kernels")
    for file in (example / "include/kernels.h", example.parent / "main.cpp"):
        shutil.copy(file, root)
    program = build(root, "llearn-c++ -O2 -g -w -x c++")
    report = studying(root, run=f"{program} 3000").report
    for width in (500, 1400):
        facts = laid_out(report, width)
        assert "serial reduction" in facts["first_card"]
        assert facts["first_card_top"] < 300
        assert facts["hot_line_colour"].startswith("rgba(224, 112, 58, 0.")
        assert (facts["broken_links"], facts["overflow"], facts["requests"]) == ([], 0, 0)


def test_a_study_without_a_run_opens_with_its_warning(example, studying, laid_out):
    facts = laid_out(studying(example).report, 1400)
    assert "is a guess" in facts["first_card"]
    assert len([width for width in facts["plots"] if width > 300]) == 3
    assert (facts["broken_links"], facts["overflow"]) == ([], 0)
