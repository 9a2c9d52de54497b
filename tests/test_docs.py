"""The docs' examples run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import csbench as cs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    found = (
        (page, re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)) for page in PAGES
    )
    return [
        pytest.param(code, id=page.name)
        for page, codes in found
        for code in codes
        if "not run" not in code
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "failed (" not in done.stderr, done.stderr


@pytest.mark.parametrize("text", blocks("toml"))
def test_experiment_examples_load(text, write):
    assert cs.Experiment.load(write("example.toml", text)).settings


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("reports/**/*.md")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], anchor
