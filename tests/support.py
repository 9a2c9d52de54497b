"""Instances and experiments that many tests share."""

import shutil
import signal
import subprocess
import time
import xml.etree.ElementTree as ElementTree
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import csbench as cs

DATA = Path(__file__).parent / "data"
SPARSE = cs.BernoulliGaussian(0.1)
BINARY = cs.GaussianMixture([0.5, 0.5], [-1, 1], [0, 0])
TERNARY = cs.GaussianMixture([0.05, 0.9, 0.05], [-1, 0, 1], [0, 0, 0])
SKEWED = cs.GaussianMixture([0.2, 0.5, 0.3], [-2, 0.25, 1.5], [0.5, 0.01, 1])

# Labels that Vega or XML cannot take as they are, and how a figure shows them.
HARD_LABELS = {
    **{name: name for name in ("constructor", "__proto__", "toString", "if", r"\x08eta")},
    "\beta": r"\x08eta",
    "a\x00\uffff": r"a\x00\uffff",
    "two\nlines": "two lines",
}

SMALL_TOML = """
n = 100
trials = 2
rate = [0.5, 0.7]
gamma_db = 30
prior = { name = "bernoulli-gaussian", sparsity = 0.1 }
"""


def reference(name):
    return list(pd.read_csv(DATA / f"{name}.csv").itertuples())


def draw(n=400, rate=0.5, gamma_db=40, prior=SPARSE, trial=0, **keys):
    """A problem and its true signal."""
    instance = experiment([], n=n, rate=rate, gamma_db=gamma_db, prior=prior, **keys).instance(
        trial
    )
    return instance.problem, instance.x


def experiment(algorithms, **changes):
    keys = {"n": 100, "trials": 2, "rate": [0.5, 0.7], "gamma_db": 30, "prior": SPARSE}
    return cs.Experiment(algorithms=algorithms, **(keys | changes))


def run(what, out=None, **options):
    return cs.run(what, out, **({"workers": 1, "progress": False} | options))


needs_octave = pytest.mark.skipif(not shutil.which("octave-cli"), reason="Octave is not installed")


def octave(code, folder):
    command = ["octave-cli", "--quiet", "--norc", "--no-history", "--eval", code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def db(value):
    return 10 * np.log10(value)


def error_db(estimate, x):
    return db(np.mean((estimate.x - x) ** 2) + 1e-300)


def median_db(algorithm, trials, *arguments, **keys):
    """An algorithm's median MSE over instances from `draw`."""
    drawn = (draw(*arguments, trial=trial, **keys) for trial in range(trials))
    return np.median([error_db(cs.solve(algorithm, problem), x) for problem, x in drawn])


def texts(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def stored_rows(folder):
    """How many whole rows a folder holds, current or not."""
    return sum(max(path.read_bytes().count(b"\n") - 1, 0) for path in folder.glob("rows/*.jsonl"))


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


@contextmanager
def interruptible(command, **options):
    """A process that hears Ctrl-C even if the tests run in the background, and is always ended."""
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=listen, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def synthetic(mse, bound=1.0, guess=100.0, seconds=1.0):
    """Results from an array of MSEs by cell and trial for each algorithm. NaN is a failure."""
    frames = []
    for name, values in mse.items():
        cell, trial = np.indices(np.shape(values)).reshape(2, -1)
        values = np.ravel(values).astype(float)
        columns = {"algorithm": name, "n": 100, "rate": 0.5 + 0.01 * cell, "noise_var": 0.01}
        columns |= {"gamma_db": 20.0, "region": 1}
        columns |= {"trial": trial, "status": np.where(np.isnan(values), "error", "ok")}
        columns |= {"mse": values, "seconds": seconds, "mmse": bound, "guess_mse": guess}
        columns |= {"told": "support" if name == "genie" else "prior", "is_genie": name == "genie"}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
