"""Each example runs, and its results open in a process that has none of its code or data."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_it_runs_and_its_results_report_without_it(example, tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    home.mkdir()
    shutil.copy(example, home)
    done = subprocess.run([sys.executable, example.name], cwd=home, capture_output=True, text=True)
    assert done.returncode == 0 and "failed (" not in done.stderr, done.stderr
    assert "gamp" in done.stdout

    (results,) = (home / "runs").iterdir()
    shutil.move(results, elsewhere)
    shutil.rmtree(home)
    command = [sys.executable, "-m", "csbench", "report", "."]
    done = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True)
    assert done.returncode == 0 and "left out" not in done.stdout, done.stdout + done.stderr
    assert list(elsewhere.glob("figures/mse-*.svg"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_it_uses_only_public_names(example):
    nodes = list(ast.walk(ast.parse(example.read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    ]
    assert [module for module in modules if module.startswith("csbench")] == ["csbench"]
    assert not [n.attr for n in nodes if isinstance(n, ast.Attribute) and n.attr.startswith("_")]
