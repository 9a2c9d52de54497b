"""Time csbench beside its peers, and print the table in docs/performance.md.

Run `make bench` for all jobs, or name some in `JOBS`. Contenders take turns, each time is a
median, and every answer is checked, so a ratio is always at equal accuracy.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs
from threadpoolctl import ThreadpoolController

import csbench as cs
from benchmarks.baselines.exact import shared_prefix_mmse
from benchmarks.baselines.gamp import numpy_gamp
from benchmarks.baselines.grid import numpy_grid_gamp
from benchmarks.baselines.theory import numpy_mmse
from benchmarks.baselines.vamp import by_eigenvectors, by_tridiagonal_form, numpy_vamp
from benchmarks.lassos import lasso, rough
from benchmarks.racing import (
    INSTANCES,
    SPARSE,
    Line,
    decibels,
    draw,
    hardware,
    quickest,
    race,
    repeated,
    sweep_blocks,
)
from csbench.algorithms.registry import find
from csbench.kernels.arrays import Array
from csbench.model.trial import Trial
from csbench.runner.store import Store


def _best_numpy_gamp(problem: cs.Problem) -> Callable[[], tuple[Array, int]]:
    A = problem.A.astype(np.float32, copy=False)
    solve = partial(numpy_gamp, A, problem.y, problem.noise_var, SPARSE.sparsity)
    return quickest(partial(solve, block_bytes=size) for size in sweep_blocks(A))


def gamp() -> Iterator[Line]:
    """Both sides start from a float32 matrix, so csbench's time includes packing it."""
    for name, point in INSTANCES.items():
        problem, x = draw(10_000, *point)
        problem = replace(problem, A=problem.A.astype(np.float32))
        contenders = {
            "csbench": partial(cs.solve, "gamp", problem),
            "numpy": _best_numpy_gamp(problem),
        }
        seconds, answers = race(contenders, rounds=9)
        ours, (theirs, iterations) = answers.values()
        accuracy = f"{decibels(ours.x, x):.2f} and {decibels(theirs, x):.2f} dB, "
        accuracy += f"{ours.iterations} and {iterations} iterations"
        times = seconds["csbench"], "NumPy float32", seconds["numpy"]
        yield Line(f"GAMP, instance {name}", *times, 3, accuracy)


def grid() -> Iterator[Line]:
    (setting,) = cs.Experiment.load("regions").settings
    trial = Trial(setting.model, setting.cells[-1], 0)
    A = trial.drawn.A.astype(np.float32)
    problems = [replace(each, A=A[: each.m]) for each in trial.problems(setting.cells)]
    signals = [trial.truth(cell).x for cell in setting.cells]
    # Undamped, the baseline never settles in a few cells, so it stops when csbench did.
    limits = [estimate.iterations + 1 for estimate in find("gamp").solve(problems, {})]
    seconds, answers = race(
        {
            "csbench": lambda: find("gamp").solve(problems, {}),
            "numpy": partial(numpy_grid_gamp, problems, SPARSE.sparsity, limits),
        },
        rounds=3,
        is_warm=True,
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
    yield Line(job, seconds["csbench"], "NumPy float32, batched", seconds["numpy"], 3.5, accuracy)


def million() -> Iterator[Line]:
    """Drawing the lazy matrix is part of the solve, so each round starts a new one."""
    small, _ = draw(10_000, *INSTANCES["A"])

    def solve() -> tuple[float, float]:
        before = os.times().system
        problem, x = draw(1_000_000, *INSTANCES["A"], matrix="gaussian-lazy")
        return decibels(cs.solve("gamp", problem).x, x), os.times().system - before

    seconds, answers = race(
        {"csbench": solve, "numpy": partial(repeated, 15, _best_numpy_gamp(small))}, 5
    )
    predicted = 10 * np.log10(cs.replica(SPARSE, 0.23, small.noise_var).bp_mse)
    times = seconds["csbench"], "15 NumPy solves of A", seconds["numpy"]
    reached, system = answers["csbench"]
    accuracy = f"{reached:.2f} dB, and {predicted:.2f} predicted; {system:.1f} s is system time"
    yield Line("GAMP like A, at N = 1,000,000", *times, 1, accuracy)


def vamp() -> Iterator[Line]:
    """Both sides start from a float64 matrix. The quicker of two decompositions is the peer."""
    conditioned = {"name": "ill-conditioned", "condition": 100}
    jobs = {"instance A": (*INSTANCES["A"], "gaussian"), "condition 100": (0.4, 50, conditioned)}
    peers = {"a tridiagonal Gram matrix": by_tridiagonal_form, "SciPy's `eigh`": by_eigenvectors}
    for name, (rate, gamma_db, matrix) in jobs.items():
        problem, x = draw(10_000, rate, gamma_db, matrix=matrix)
        contenders = {"csbench": partial(cs.solve, "vamp", problem)}
        contenders |= {peer: partial(numpy_vamp, problem, how) for peer, how in peers.items()}
        cs.solve("vamp", draw(1000, rate, gamma_db)[0])
        seconds, answers = race(contenders, rounds=3, is_warm=True)
        best = min(peers, key=seconds.get)
        errors = decibels(answers["csbench"].x, x), decibels(answers[best][0], x)
        times = seconds["csbench"], f"float32, {best}", seconds[best]
        yield Line(f"VAMP, {name}", *times, 2, "{:.2f} and {:.2f} dB".format(*errors))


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


def theory() -> Iterator[Line]:
    snr = np.geomspace(0.1, 1e8, 200_000)
    rate, noise_var = np.linspace(0.12, 0.23, 500)[:, None], np.geomspace(1e-7, 0.1, 500)
    roots = rate / (noise_var + cs.replica(SPARSE, rate, noise_var).mmse)
    seconds, answers = race(
        {
            "csbench": lambda: SPARSE.mmse(snr),
            "numpy": lambda: numpy_mmse(SPARSE.sparsity, snr),
            "map": lambda: cs.replica(SPARSE, rate, noise_var),
            "cells": lambda: SPARSE.mmse(roots),
        },
        rounds=7,
    )
    accuracy = f"agree to {np.abs(answers['csbench'] / answers['numpy'] - 1).max():.0e}"
    times = seconds["csbench"] / snr.size, "NumPy, a fixed rule", seconds["numpy"] / snr.size
    yield Line("Scalar MMSE, per point", *times, 2, accuracy)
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
    """The peer's factorisations are small, so it is tried on one BLAS thread too."""
    on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
    for blocks, most, target, rounds in ((12, 3, 2, 9), (20, 5, 2, 3)):
        prior = cs.KBlockSparse(blocks, most, 1e-6)
        problem, _ = draw(1200, 0.5, 30, prior)
        theirs = partial(shared_prefix_mmse, problem.A, problem.y, problem.noise_var, prior)
        contenders = {
            "csbench": lambda p=problem: cs.solve("exact-mmse", p).x,
            "scipy": quickest([theirs, on_one_thread(theirs)]),
        }
        seconds, answers = race(contenders, rounds)
        accuracy = f"agree to {np.abs(np.subtract(*answers.values())).max():.0e}"
        times = seconds["csbench"], "SciPy, shared Schur complements", seconds["scipy"]
        yield Line(f"Exact MMSE, up to {most} of {blocks} blocks", *times, target, accuracy)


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
