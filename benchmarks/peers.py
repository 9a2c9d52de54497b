"""Time csbench beside its peers, and print the table in docs/performance.md.

Run `make bench` for all jobs, or name some in `JOBS`. Contenders take turns, each time is a
median, and every answer is checked, so a ratio is always at equal accuracy.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

import csbench as cs
from benchmarks import baselines
from benchmarks.racing import SPARSE, decibels, draw, duration, hardware, race, repeated
from csbench.algorithms.registry import find
from csbench.kernels.arrays import Array
from csbench.model.instances import Trial
from csbench.runner.store import Store

INSTANCES = {"A": (0.23, 50), "B": (0.5, 30)}


@dataclass(frozen=True)
class Line:
    job: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None
    accuracy: str

    def __str__(self) -> str:
        ratio, target = (
            self.peer_seconds / self.seconds,
            f"{self.target:g}x" if self.target else "-",
        )
        cells = self.job, duration(self.seconds), self.peer, duration(self.peer_seconds)
        return f"| {' | '.join(cells)} | **{ratio:.1f}x** | {target} | {self.accuracy} |"


def gamp() -> Iterator[Line]:
    """Both sides start from a float32 matrix, so csbench's time includes packing it."""
    for name, point in INSTANCES.items():
        problem, x = draw(10_000, *point)
        problem = replace(problem, A=problem.A.astype(np.float32))
        arguments = problem.A, problem.y, problem.noise_var, 0.1
        seconds, answers = race(
            {
                "csbench": partial(cs.solve, "gamp", problem),
                "numpy": partial(baselines.numpy_gamp, *arguments),
            },
            rounds=9,
        )
        ours, (theirs, iterations) = answers.values()
        accuracy = f"{decibels(ours.x, x):.2f} and {decibels(theirs, x):.2f} dB, "
        accuracy += f"{ours.iterations} and {iterations} iterations"
        times = seconds["csbench"], "NumPy float32", seconds["numpy"]
        yield Line(f"GAMP, instance {name}", *times, 2 if name == "A" else None, accuracy)


def grid() -> Iterator[Line]:
    (setting,) = cs.Experiment.load("regions").settings
    trial = Trial(setting.model, setting.cells[-1], 0)
    A = trial.A.astype(np.float32)
    problems = [replace(each, A=A[: each.m]) for each in trial.problems(setting.cells)]
    signals = [trial.truth(cell).x for cell in setting.cells]
    # Undamped, the baseline never settles in a few cells, so it stops when csbench did.
    limits = [estimate.iterations + 1 for estimate in find("gamp").solve(problems, {})]
    seconds, answers = race(
        {
            "csbench": lambda: find("gamp").solve(problems, {}),
            "numpy": lambda: [
                baselines.numpy_gamp(p.A, p.y, p.noise_var, 0.1, max_iter=limit)
                for p, limit in zip(problems, limits, strict=True)
            ],
        },
        rounds=3,
    )
    pairs = list(zip(*answers.values(), strict=True))
    apart = np.mean(
        [
            decibels(ours.x, x) - decibels(theirs, x)
            for (ours, (theirs, _)), x in zip(pairs, signals, strict=True)
        ]
    )
    iterations = np.sum([(ours.iterations, count) for ours, (_, count) in pairs], axis=0)
    accuracy = "{:+.3f} dB on average, {:,} and {:,} iterations".format(apart, *iterations)
    job = "GAMP, a trial of the 117-cell grid"
    yield Line(job, seconds["csbench"], "NumPy float32", seconds["numpy"], 8, accuracy)


def million() -> Iterator[Line]:
    """Drawing the lazy matrix is part of the solve, so each round starts a new one."""
    small, _ = draw(10_000, *INSTANCES["A"])
    arguments = small.A.astype(np.float32), small.y, small.noise_var, 0.1

    def solve() -> tuple[float, float]:
        before = os.times().system
        problem, x = draw(1_000_000, *INSTANCES["A"], matrix="gaussian-lazy")
        return decibels(cs.solve("gamp", problem).x, x), os.times().system - before

    seconds, answers = race(
        {"csbench": solve, "numpy": partial(repeated, 15, baselines.numpy_gamp, *arguments)}, 5
    )
    predicted = 10 * np.log10(cs.replica(SPARSE, 0.23, small.noise_var).bp_mse)
    times = seconds["csbench"], "15 NumPy solves of A", seconds["numpy"]
    reached, system = answers["csbench"]
    accuracy = f"{reached:.2f} dB, and {predicted:.2f} predicted; {system:.1f} s is system time"
    yield Line("GAMP like A, at N = 1,000,000", *times, 1, accuracy)


def vamp() -> Iterator[Line]:
    problem, x = draw(10_000, *INSTANCES["A"])
    seconds, answers = race(
        {
            "csbench": lambda: cs.solve("vamp", problem).x,
            "numpy": lambda: baselines.numpy_vamp(problem)[0],
        },
        rounds=3,
    )
    accuracy = "{:.2f} and {:.2f} dB".format(*(decibels(each, x) for each in answers.values()))
    times = seconds["csbench"], "NumPy with an SVD", seconds["numpy"]
    yield Line("VAMP, instance A", *times, 2, accuracy)


def blind() -> Iterator[Line]:
    """An iteration's time is the slope between 10 and 40 of them, which leaves the set-up out."""
    problem, _ = draw(10_000, *INSTANCES["A"])
    contenders = {
        (name, count): partial(cs.solve, name, problem, tol=1e-30, max_iter=count)
        for name in ("em-gamp", "gamp")
        for count in (10, 40)
    }
    seconds, _ = race({"csbench": contenders["em-gamp", 10], **contenders}, rounds=15)
    own, told = ((seconds[name, 40] - seconds[name, 10]) / 30 for name in ("em-gamp", "gamp"))
    accuracy = f"costs {own / told:.2f} of gamp's"
    yield Line("An em-gamp iteration, instance A", own, "1.3 of gamp's", 1.3 * told, 1, accuracy)


def _duality_gap(problem: cs.Problem, x: Array, penalty: float) -> float:
    residual = problem.y - problem.A @ x
    dual = residual * min(1, penalty / np.abs(residual @ problem.A).max())
    primal = 0.5 * residual @ residual + penalty * np.abs(x).sum()
    return (primal - dual @ (problem.y - 0.5 * dual)) / primal


def lasso() -> Iterator[Line]:
    """Each peer gets the loosest tolerance that reaches the gap, and its favourite memory order."""
    import celer
    import skglm
    from sklearn import linear_model

    peers = {
        "skglm": (skglm.Lasso, {"max_iter": 1000}, 1e-9),
        "celer": (celer.Lasso, {"max_iter": 1000}, 1e-6),
        "scikit-learn": (linear_model.Lasso, {"max_iter": 100_000}, 1e-6),
    }
    warnings.simplefilter("ignore")
    for name, point in INSTANCES.items():
        problem, _ = draw(10_000, *point)
        penalty = cs.lasso_prediction(SPARSE, point[0], problem.noise_var).penalty
        columns = np.asfortranarray(problem.A)

        def fit(kind: Any, options: dict, tol: float, p=problem, A=columns, a=penalty) -> Array:
            model = kind(alpha=a / p.m, fit_intercept=False, tol=tol, **options)
            if kind is linear_model.Lasso:
                return model.set_params(copy_X=False).fit(A, p.y.copy(), check_input=False).coef_
            return model.fit(A, p.y.copy()).coef_

        contenders = {
            "csbench": lambda p=problem, a=penalty: cs.solve("lasso", p, penalty=a, tol=1e-6).x
        }
        for peer, (kind, options, tol) in peers.items():
            while _duality_gap(problem, fit(kind, options, tol), penalty) > 1e-6:
                tol /= 10**0.5
            contenders[peer] = lambda a=(kind, options, tol), fit=fit: fit(*a)
        seconds, answers = race(contenders, rounds=3)
        best = min(peers, key=seconds.get)
        gaps = (_duality_gap(problem, answers[who], penalty) for who in ("csbench", best))
        others = ", ".join(f"{peer} {duration(seconds[peer])}" for peer in peers if peer != best)
        accuracy = "gaps {:.0e} and {:.0e}; {}".format(*gaps, others)
        job = f"LASSO to a gap of 1e-6, instance {name}"
        yield Line(job, seconds["csbench"], best, seconds[best], 3, accuracy)


def rough() -> Iterator[Line]:
    """Each side gets the loosest tolerance that will do. The peer runs in another environment."""
    python = Path(sys.prefix, "adelie", "bin", "python")  # made by `make bench`
    for name, point in INSTANCES.items():
        problem, x = draw(10_000, *point)
        penalty = cs.lasso_prediction(SPARSE, point[0], problem.noise_var).penalty
        solve = partial(cs.solve, "lasso", problem, penalty=penalty)
        final = np.mean((solve(tol=1e-9).x - x) ** 2)
        tol = 1.0
        while (off := abs(np.mean((solve(tol=tol).x - x) ** 2) / final - 1)) > 0.01:
            tol /= 10**0.5
        seconds, _ = race({"csbench": partial(solve, tol=tol)}, rounds=5)
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, A=problem.A, y=problem.y, x=x, penalty=penalty, mse=final)
            command = python, Path(__file__).with_name("adelie_peer.py"), file.name
            theirs, their_off = map(float, subprocess.check_output(command).split())
        job, accuracy = f"LASSO to 1% of its MSE, instance {name}", f"{off:.2%} and {their_off:.2%}"
        yield Line(job, seconds["csbench"], "adelie", theirs, 2, f"off by {accuracy}")


def theory() -> Iterator[Line]:
    snr = np.geomspace(0.1, 1e8, 200_000)
    sample = snr[::100]
    rate, noise_var = np.linspace(0.12, 0.23, 500)[:, None], np.geomspace(1e-7, 0.1, 500)
    roots = rate / (noise_var + cs.replica(SPARSE, rate, noise_var).mmse)
    seconds, answers = race(
        {
            "csbench": lambda: SPARSE.mmse(snr),
            "quad": lambda: [baselines.quad_mmse(0.1, s) for s in sample.tolist()],
            "map": lambda: cs.replica(SPARSE, rate, noise_var),
            "cells": lambda: SPARSE.mmse(roots),
        },
        rounds=7,
    )
    apart = np.abs(answers["csbench"][::100] / answers["quad"] - 1).max()
    each, theirs = seconds["csbench"] / snr.size, seconds["quad"] / sample.size
    yield Line("Scalar MMSE, per point", each, "SciPy `quad`", theirs, 100, f"agree to {apart:.0e}")
    cost = f"costs {seconds['map'] / seconds['cells']:.1f} scalar MMSEs a cell"
    yield Line(
        "Replica map, 500 x 500",
        seconds["map"],
        "20 scalar MMSEs a cell",
        20 * seconds["cells"],
        1,
        cost,
    )


def exact() -> Iterator[Line]:
    for blocks, most, target, rounds in ((12, 3, 15, 9), (20, 5, 100, 1)):
        prior = cs.KBlockSparse(blocks, most, 1e-6)
        problem, _ = draw(1200, 0.5, 30, prior)
        arguments = problem.A, problem.y, problem.noise_var, prior
        seconds, answers = race(
            {
                "csbench": lambda p=problem: cs.solve("exact-mmse", p).x,
                "cholesky": lambda a=arguments: baselines.cholesky_per_pattern(*a),
            },
            rounds,
        )
        accuracy = f"agree to {np.abs(np.subtract(*answers.values())).max():.0e}"
        job = f"Exact MMSE, up to {most} of {blocks} blocks"
        yield Line(
            job, seconds["csbench"], "a Cholesky per pattern", seconds["cholesky"], target, accuracy
        )


def harness() -> Iterator[Line]:
    """A whole run of a solver that does nothing, on one worker, start-up included."""
    experiment = cs.Experiment(
        n=200,
        trials=1000,
        rate=[0.3, 0.5],
        gamma_db=[10, 20, 30, 40, 50],
        prior=SPARSE,
        algorithms=[lambda problem: np.zeros(problem.n)],
    )

    def run() -> int:
        with tempfile.TemporaryDirectory() as folder:
            return len(cs.run(experiment, folder, workers=1, progress=False))

    seconds, answers = race({"csbench": run}, rounds=3)
    each = seconds["csbench"] / answers["csbench"]
    yield Line("Harness, per solve", each, "a budget of", 1e-3, 1, "10,000 solves that do nothing")


def store() -> Iterator[Line]:
    """Opening a folder of a million rows, against ten times the same for 100,000."""
    seconds = {}
    for trials in (1000, 10_000):
        rates = np.linspace(0.1, 1, 10)
        grid = {"n": 100, "rate": rates, "gamma_db": range(10), "prior": SPARSE}
        experiment = cs.Experiment(**grid, trials=trials, algorithms="lmmse")
        with tempfile.TemporaryDirectory() as folder:
            cs.run(experiment, folder, trials=1, progress=False)
            (start,) = Store(folder).starts()
            ((rows, _),) = start.rows()
            with closing(Store(folder).begin(start.header)) as appender:
                for trial in range(1, trials):
                    appender.append([structs.replace(row, trial=trial) for row in rows])
            resume = partial(cs.run, experiment, folder, progress=False)
            seconds[trials], _ = race({"csbench": resume, "load": partial(cs.load, folder)}, 2)
    for job, key in (("Resuming", "csbench"), ("Loading", "load")):
        times = seconds[10_000][key], "10 x 100,000 rows", 10 * seconds[1000][key]
        yield Line(f"{job} a million rows", *times, None, "1x is linear growth")


JOBS = {
    job.__name__: job
    for job in (gamp, grid, million, vamp, blind, lasso, rough, theory, exact, harness, store)
}


def main(names: list[str]) -> None:
    if wrong := set(names) - set(JOBS):
        sys.exit(f"Unknown job {wrong.pop()!r}. Choose from: {', '.join(JOBS)}.")
    print(hardware(), end="\n\n")
    print("| job | csbench | peer | its time | ratio | target | accuracy: csbench and peer |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in names or JOBS:
        for line in JOBS[name]():
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
