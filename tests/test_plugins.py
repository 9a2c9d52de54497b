"""The ways to bring an algorithm, and what an edit to it reruns."""

import functools
import subprocess
import sys

import numpy as np
import pytest
from support import SMALL_TOML, experiment, run, stored_rows

import csbench as cs
from csbench.runner.identity.fingerprint import Fingerprint

REPORTS = (
    "import csbench as cs\n{}\ndef solve(problem):\n    return cs.Estimate([0] * problem.n, {})\n"
)


def reported(results):
    return results.groupby("algorithm")["iterations"].unique().map(list).to_dict()


def test_files_packages_and_entry_points(write, tmp_path, monkeypatch):
    for number, folder in enumerate(["one", "two"], start=1):  # the same names, other contents
        write(f"{folder}/helper.py", f"VALUE = {number}")
        write(
            f"{folder}/solver.py",
            REPORTS.format("", "__import__('helper').VALUE").replace("\n\n", "\nimport helper\n"),
        )
    write("pack/__init__.py", "")
    write("pack/values.py", "VALUE = 3")
    write("pack/module.py", REPORTS.format("from .values import VALUE", "VALUE"))
    write("random.py", REPORTS.format("import random", "int(random.random() + 4)"))
    write("site/shipped.py", REPORTS.format("@cs.register('other', needs='nothing')", "5"))
    write("site/shipped-1.dist-info/METADATA", "Name: shipped\nVersion: 1\n")
    write(
        "site/shipped-1.dist-info/entry_points.txt",
        "[csbench.algorithms]\nshipped = shipped:solve\n",
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    targets = {
        "a": "one/solver.py:solve",
        "b": "two/solver.py:solve",
        "c": "pack.module:solve",
        "d": "random.py:solve",
    }
    entries = [{"name": target, "label": label} for label, target in targets.items()]
    results = run(experiment([*entries, "shipped"], folder=tmp_path))
    assert reported(results) == {"a": [1], "b": [2], "c": [3], "d": [4], "shipped": [5]}
    assert set(results.loc[results["told"] == "nothing", "algorithm"]) == {"shipped"}


def test_a_closure_reruns_only_when_what_it_captures_changes(tmp_path):
    def run_with(number):
        cs.register("closure")(lambda problem: cs.Estimate(np.zeros(problem.n), number))
        return reported(run(experiment("closure"), tmp_path)), stored_rows(tmp_path)

    assert run_with(1) == run_with(1) == ({"closure": [1]}, 4)
    assert run_with(2) == ({"closure": [2]}, 8)


def test_a_script_needs_no_main_guard_and_resumes(write, tmp_path):
    write("e.toml", SMALL_TOML + 'algorithms = ["mine"]')
    source = """if True:
        import numpy as np, csbench as cs
        from helper import shrink
        SCALES = {"a", "b", "c"}

        class Model:
            def apply(self, problem):
                return shrink(problem.A.T @ problem.y) / len(SCALES)

        @cs.register("mine")
        def mine(problem):
            return Model().apply(problem)

        print(set(cs.run("e.toml", "out", workers=1)["status"]))
    """
    counts = []
    for helper, script in (("0.5", source), ("0.5", "# moved down\n\n" + source), ("0.25", source)):
        write("helper.py", f"def shrink(x): return {helper} * x")
        done = subprocess.run(
            [sys.executable, write("script.py", script)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.stdout == "{'ok'}\n", done.stderr
        counts.append(stored_rows(tmp_path / "out"))
    assert counts == [4, 4, 8]


def test_an_edit_reruns_what_it_affects_and_old_rows_stay_apart(write, tmp_path):
    write("mine.py", "def solve(problem):\n    import lazy\n    return lazy.answer(problem)")
    lazy = "import csbench as cs\ndef answer(problem): return cs.Estimate([0] * problem.n, {})"
    out, both = tmp_path / "out", experiment(["mine.py:solve", "genie"], folder=tmp_path)
    for value, rows in ((1, 8), (2, 12), (1, 12)):  # edits of one size, within one second
        write("lazy.py", lazy.format(value))
        assert reported(run(both, out))["solve"] == reported(cs.load(out))["solve"] == [value]
        assert stored_rows(out) == rows
    assert reported(cs.load(out, start=1))["solve"] == [2]


def test_an_edit_during_a_run_does_not_leak_into_it(write, tmp_path):
    edit = "import os, pathlib\ndef edit(problem):\n"
    edit += "    path = pathlib.Path(__file__).with_name('mine.py')\n"
    edit += "    path.write_text(path.read_text().replace('1)', '2)'))\n    os._exit(1)"
    write("editor.py", edit)
    write("mine.py", REPORTS.format("", 1))
    results = run(
        experiment(["editor.py:edit", "mine.py:solve"], trials=1, rate=0.5, folder=tmp_path)
    )
    assert reported(results)["solve"] == [1]


def test_randomness_is_reproducible_and_differs_between_solves():
    def noisy(problem, *, rng):
        import random

        import numba

        legacy = np.random.rand() + numba.njit(lambda: random.random())()  # noqa: NPY002
        return np.full(problem.n, rng.random() + legacy + random.random())

    first, second = (run(experiment(noisy), workers=workers)["mse"].tolist() for workers in (1, 2))
    assert first == second and len(set(first)) == 4


@pytest.mark.parametrize(
    ("source", "entry", "cause"),
    [
        ("def solve(problem) return", "", "SyntaxError"),
        ("import not_installed_anywhere", "", "not_installed_anywhere"),
        ("import ctypes; ctypes.string_at(0)", "", "Segmentation fault"),
        ("def solver(problem): ...", "", "Did you mean 'solver'"),
        ("def solve(A, y): ...", "", "missing a required argument: 'y'"),
        ("def solve(problem, step=1): ...", ", stpe = 2", "Did you mean 'step'"),
    ],
)
def test_a_plug_in_that_cannot_be_called_stops_the_run_at_once(cli, write, source, entry, cause):
    write("mine.py", source)
    status, _, errors = cli(
        "run", write("e.toml", SMALL_TOML + f'algorithms = [{{ name = "mine.py:solve"{entry} }}]')
    )
    assert status == 2 and cause in errors


def test_fingerprints_tell_values_apart():
    def recursive(n):
        return recursive(n - 1)

    values = [1, 1.0, "1", True, [1], (1,), [[1], 2], [1, [2]], np.ones(2), np.ones(3), recursive]
    values += [
        lambda: 1,
        lambda: 2,
        lambda a=1: a,
        lambda a=2: a,
        cs.BernoulliGaussian(0.1),
        cs.BernoulliGaussian(0.2),
    ]
    values += [functools.update_wrapper(functools.partial(recursive, n), recursive) for n in (1, 2)]
    assert len({str(Fingerprint(value)) for value in values}) == len(values)
