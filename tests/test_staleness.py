"""A stored row is reused while all that its solver read is unchanged, and only then."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import SMALL_TOML, experiment, run, stored_rows

import csbench as cs
from csbench.runner.store import Store

PLUGIN = """
import ctypes, glob, importlib, json, os, pathlib, runpy, sqlite3, subprocess, sys
import numpy as np, csbench as cs
HERE = pathlib.Path(__file__).parent
{}
def solve(problem):
    return cs.Estimate(np.zeros(problem.n), int({}))
"""


def text(name, template="{}"):
    def change(folder, value):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(template.format(value))

    return change


def hdf5(folder, value):
    with h5py.File(folder / "w1.h5", "w") as file:
        file["w"] = value


def database(folder, value):
    with closing(sqlite3.connect(folder / "w1.db")) as connection:
        connection.execute(f"pragma user_version = {value}")


def linked_library(folder, value):
    compile = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-rpath,$ORIGIN", "-L."]
    sources = {
        "-olibinner.so": f"int inner(void) {{ return {value}; }}",
        "-olibouter.so -linner": "int inner(void); int outer(void) { return inner(); }",
    }
    for options, source in sources.items():
        subprocess.run([*compile, *options.split()], input=source.encode(), cwd=folder, check=True)


def installed(folder, value):
    """Two packages, of which the plug-in imports only the first."""
    text("site/outer_package.py", "from inner_package import V")(folder, value)
    text("site/inner_package.py", "V = {}")(folder, value)
    record = "outer_package.py,,\ninner_package.py,,\n"
    text("site/both-1.dist-info/RECORD", record)(folder, value)


def repointed(folder, value):
    text(f"version{value}/w")(folder, value)
    (folder / "latest").unlink(missing_ok=True)
    (folder / "latest").symlink_to(f"version{value}")


def second_time_only(change):
    return lambda folder, value: value == 2 and change(folder, value)


def one_more_file(folder, value):
    text(f"layers/{value}.txt")(folder, 0)


# What the plug-in does at import, the value that it reports, and how that value is changed.
WAYS = {
    "weights": ("W = np.load(HERE / 'w.npy')", "W", lambda f, v: np.save(f / "w.npy", v)),
    "config": ("", "json.loads((HERE / 'c.json').read_text())", text("c.json")),
    "relative": ("", "open('relative/' + 'c.txt').read()", text("c.txt")),
    "runpy": ("", "runpy.run_path(HERE / 'c.py')['V']", text("c.py", "V = {}")),
    "late_import": ("", "importlib.import_module('la' + 'te').V", text("late.py", "V = {}")),
    "numba_cache": (
        "import numba, part\n@numba.njit(cache=True)\ndef kernel(): return part.V",
        "kernel()",
        text("part.py", "V = {}"),
    ),
    "hdf5": ("import h5py", "h5py.File(f'{HERE}/w{1}.h5')['w'][()]", hdf5),
    "sqlite": (
        "",
        "sqlite3.connect(f'{HERE}/w{1}.db').execute('pragma user_version').fetchone()[0]",
        database,
    ),
    "read_in_c": (
        "libc = ctypes.CDLL(None); byte = ctypes.create_string_buffer(1)",
        "libc.read(libc.open(str(HERE / f'w{1}').encode(), 0), byte, 1) and byte.value",
        text("w1"),
    ),
    "library": ("", "ctypes.CDLL(HERE / 'libouter.so').outer()", linked_library),
    "optional_file": ("", "1 + (HERE / 'flag').exists()", second_time_only(text("flag"))),
    "optional_module": (
        "import importlib.util",
        "1 + bool(importlib.util.find_spec('extra'))",
        second_time_only(text("extra.py")),
    ),
    "listing": ("", "len(glob.glob(f'{HERE}/layers/*'))", one_more_file),
    "package": ("sys.path.append(f'{HERE}/site')\nfrom outer_package import V", "V", installed),
    "linked_folder": ("", "((HERE / 'latest').resolve() / 'w').read_text()", repointed),
    "folder_test": ("", "1 + (HERE / 'more').is_dir()", second_time_only(text("more/w"))),
    "trained_once": (
        "def weights(path):\n"
        "    if not path.exists(): path.write_text('1')\n"
        "    return path.read_text()",
        "weights(HERE / 'w')",
        second_time_only(text("w")),
    ),
    "native_format": (
        "libc = ctypes.CDLL(None); byte = ctypes.create_string_buffer(1)",
        "libc.read(libc.open(f'{HERE}/nets/w{1}.onnx'.encode(), 0), byte, 1) and byte.value",
        text("nets/w1.onnx"),
    ),
    "variable": ("", "os.getenv('MY_STEP')", lambda *_: None),
    "script": (
        "",
        "subprocess.check_output(['sh', HERE / 'run.sh'])",
        text("run.sh", "echo {}"),
    ),
}
if not shutil.which("cc"):
    del WAYS["library"]


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    """Each plug-in's value and number of new rows: at first, with no change, and after one."""
    root, runs = tmp_path_factory.mktemp("ways"), []
    for name, (at_import, value, _) in WAYS.items():
        text(f"{name}/solver.py")(root, PLUGIN.format(at_import, value))
    entries = [{"name": f"{name}/solver.py:solve", "label": name} for name in WAYS]
    for value in (1, None, 2):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MY_STEP", str(value or 1))
            patch.setenv("UNRELATED", str(value))
            for name, (*_, change) in WAYS.items():
                text(f"{name}/notes.txt")(root, value)
                if value:
                    change(root / name, value)
            results = run(experiment(entries, trials=1, rate=0.5, folder=root), root / "out")
        assert results["iterations"].equals(cs.load(root / "out")["iterations"])
        newest = Store(root / "out").starts()[-1]
        solved = {e.label for e in newest.header.algorithms if e.key in newest.inputs()}
        runs.append((results.set_index("algorithm")["iterations"], solved))
    return runs


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_noticed_and_nothing_else_is(three_runs, way):
    assert [values[way] for values, _ in three_runs] == [1, 1, 2]
    # What a script reads cannot be seen, and C could have read the unrelated variable.
    assert (way in three_runs[1][1]) == (way in ("script", "library"))


def one_solve(algorithm, folder, **options):
    results = run(
        experiment(algorithm, trials=1, rate=0.5, folder=folder), folder / "out", **options
    )
    return results["iterations"].tolist()


def test_a_run_says_what_it_reuses_and_why_it_reruns_the_rest(cli, write, tmp_path):
    write("mine.py", PLUGIN.format("", "open('w.txt').read()"))
    listed = 'algorithms = ["mine.py:solve", {{ name = "lasso", penalty = {} }}]'

    def said(penalty, *options):
        return cli(
            "run", write("e.toml", SMALL_TOML + listed.format(penalty)), "--no-report", *options
        )[2]

    assert "FileNotFoundError" in said([1])
    write("w.txt", "1")
    assert (
        "Reusing the stored rows of lasso(penalty=1).\nRunning solve again, because w.txt is new"
        in said([1])
    )
    write("mine.py", PLUGIN.format("", 2))
    printed = said([1, 2], "--rerun", "lasso")
    assert "solve again, because the module mine has changed" in printed
    assert "lasso(penalty=1) and lasso(penalty=2) again, because you asked" in printed
    assert "again" not in said([1, 2]) and stored_rows(tmp_path / "runs/e") == 24


def test_a_copied_project_goes_by_its_own_files(write, tmp_path):
    write("first/mine.py", PLUGIN.format("", "(HERE / 'w.txt').read_text()"))
    write("first/w.txt", "1")
    assert one_solve("mine.py:solve", tmp_path / "first") == [1]
    for copy in ("same", "retrained"):
        shutil.copytree(tmp_path / "first", tmp_path / copy)
    write("retrained/w.txt", "2")
    assert one_solve("mine.py:solve", tmp_path / "same") == [1]
    assert stored_rows(tmp_path / "same/out") == 1
    assert one_solve("mine.py:solve", tmp_path / "retrained") == [2]
    assert len(cs.load(tmp_path / "first/out", tmp_path / "same/out")) == 1


def test_copies_of_one_file_keep_their_own_weights_and_are_never_pooled(write, tmp_path):
    for value in (1, 2):
        write(f"{value}/mine.py", PLUGIN.format("", "open('w.txt').read()"))
        write(f"{value}/other.py", PLUGIN.format("", "(HERE / 'w.txt').read_text()"))
        write(f"{value}/w.txt", str(value))
        one_solve("mine.py:solve", tmp_path / str(value))
    with pytest.raises(cs.InputError, match=r"another w\.txt"):
        cs.load(tmp_path / "1/out", tmp_path / "2/out")
    both = [{"name": f"{value}/other.py:solve", "label": value} for value in (1, 2)]
    assert one_solve(both, tmp_path) == [1, 2]


def test_a_crash_is_tried_again_once_its_file_is_mended(write, tmp_path):
    write("mine.py", PLUGIN.format("", "os.path.getsize(f'w{1}') or os._exit(1)"))
    write("w1", "")
    assert pd.isna(one_solve("mine.py:solve", tmp_path)[0])
    write("w1", "x")
    assert one_solve("mine.py:solve", tmp_path) == [1]


def test_another_checkout_on_the_path_is_noticed(write, tmp_path, monkeypatch):
    write("mine.py", PLUGIN.format("", "importlib.import_module('ne' + 'ts').V"))
    for value in (1, 2):
        monkeypatch.syspath_prepend(write(f"{value}/nets.py", f"V = {value}").parent)
        assert one_solve("mine.py:solve", tmp_path) == [value]


def test_a_program_may_answer_in_the_same_file_each_time(write, tmp_path):
    answer = "subprocess.call(['cp', 'in.txt', 'out.txt']) or open('out.txt').read()"
    write("mine.py", PLUGIN.format("", answer).replace("(problem)", "(problem, *, step)"))
    write("in.txt", "1")
    assert one_solve({"name": "mine.py:solve", "step": [1, 2]}, tmp_path) == [1, 1]


def test_a_log_that_a_solver_writes_is_not_an_input(write, tmp_path):
    quiet = "def quiet(problem): return cs.Estimate(np.zeros(problem.n), 0)"
    write("mine.py", PLUGIN.format(quiet, "open('calls.log', 'a').write('x')"))
    write("calls.log", "")
    both = ["mine.py:solve", "mine.py:quiet"]
    assert one_solve(both, tmp_path) == one_solve(both, tmp_path)
    assert stored_rows(tmp_path / "out") == 2


def test_values_set_in_this_process_reach_the_solve(write, tmp_path, monkeypatch):
    write("tweaks.py", "STEP = 0")
    write(
        "tweaked.py",
        """
        import csbench as cs, threading, tweaks
        LOCK, UNSET, STEP = threading.Lock(), object(), 0
        class Settings:
            step = 0
            def more(self): return 0
        def helper(): return getattr(tweaks, "STEP") + Settings.step + Settings().more()
        def solve(problem, *, option=UNSET):
            with LOCK:
                assert option is UNSET
                return cs.Estimate([0] * problem.n, STEP + helper() + solve.step)
        solve.step = 0
        """,
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    import tweaked

    assert one_solve(tweaked.solve, tmp_path) == [0]
    tweaked.STEP, tweaked.tweaks.STEP, tweaked.Settings.step, tweaked.solve.step = 1, 2, 4, 8
    tweaked.Settings.more = lambda self: 16
    assert one_solve(tweaked.solve, tmp_path) == one_solve(tweaked.solve, tmp_path) == [31]
    assert stored_rows(tmp_path / "out") == 2
    write("tweaks.py", "STEP = 100")
    with pytest.raises(cs.InputError, match="Reload"):
        one_solve(tweaked.solve, tmp_path)


@pytest.mark.parametrize(
    ("at_import", "value", "edited"),
    [
        ("", "open('w.py').read()", "w.py"),
        (
            "import multiprocessing",
            "multiprocessing.get_context('spawn').Pool(1).apply(int)",
            "mine.py",
        ),
    ],
    ids=["its weights", "the code that its pool imports"],
)
def test_an_edit_during_a_run_is_never_mixed_in(write, tmp_path, at_import, value, edited):
    def edit(problem):
        subprocess.run("echo >> $FILE", shell=True, check=True, env={"FILE": edited})
        return np.zeros(problem.n)

    write("w.py", "1")
    write("mine.py", PLUGIN.format(at_import, value))
    once = {"trials": 1, "rate": 0.5, "folder": tmp_path}
    results = run(experiment([edit, "mine.py:solve"], **once), tmp_path / "out")
    assert results["status"].tolist() == ["ok", "invalid"]
    assert "during the run" in results["message"].iloc[1]
    assert run(experiment("mine.py:solve", **once), tmp_path / "out")["status"].item() == "ok"


def test_an_upgrade_reruns_only_what_it_can_change(write, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cs.__file__).parent, tmp_path / "csbench", ignore=ignored)
    write("plain.py", PLUGIN.format("", 0))
    write("caller.py", PLUGIN.format("", "cs.solve('gamp', problem).iterations"))
    entries = [f'{{ name = "{name}.py:solve", label = "{name}" }}' for name in ("plain", "caller")]
    write("e.toml", SMALL_TOML + f'algorithms = [{", ".join(entries)}, "gamp", "lmmse"]')

    def said_after(edits):
        for name, added in edits.items():
            with (tmp_path / "csbench" / name).open("a") as file:
                file.write(added)
        command = [sys.executable, "-m", "csbench", "run", "e.toml", "--no-report", "--workers=1"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    said_after({})
    remarks = {"model/priors.py": "# A remark.\n", "algorithms/gamp.py": '"""Another."""\n'}
    assert "16 are already" in said_after(remarks | {"errors.py": "NEW = 1\n"})
    printed = said_after({"algorithms/gamp_solver.py": "_MAX_ITER = 999\n"})
    assert "Reusing the stored rows of plain and lmmse" in printed
    assert "caller and gamp again, because csbench has changed" in printed
