"""Time csbench beside its peers, and print the table in docs/performance.md.

Run `python -m benchmarks.peers` for all jobs, or name some. Contenders take turns, each time is a
median, and every answer is checked, so a ratio is always at equal accuracy.
"""

import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

import csbench as cs
from benchmarks import baselines
from csbench.algorithms.registry import find
from csbench.kernels.arrays import Array
from csbench.model.instances import Trial
from csbench.runner.provenance import machine
from csbench.runner.store import Store

SPARSE = cs.BernoulliGaussian(0.1)
INSTANCES = {"A": (0.23, 50), "B": (0.5, 30)}
_REST_SECONDS = 0.3  # for the last contender's idle threads to stop spinning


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
        cells = self.job, _time(self.seconds), self.peer, _time(self.peer_seconds)
        return f"| {' | '.join(cells)} | **{ratio:.1f}x** | {target} | {self.accuracy} |"


def _time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> tuple[dict, dict]:
    """Each contender's median seconds and its answer. csbench, the first, is warmed up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    answers = {"csbench": contenders["csbench"]()}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(_REST_SECONDS)
            start = time.perf_counter()
            answers[name] = contender()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}, answers


def repeated(count: int, function: Callable[..., Any], *arguments: Any) -> Any:
    for _ in range(count):
        answer = function(*arguments)
    return answer


def draw(n: int, rate: float, gamma_db: float, prior: Any = SPARSE) -> tuple[cs.Problem, Array]:
    instance = cs.Experiment(
        n=n, rate=rate, gamma_db=gamma_db, prior=prior, algorithms=[]
    ).instance()
    return instance.problem, instance.x


def decibels(estimate: Array, x: Array) -> float:
    return 10 * np.log10(np.mean((estimate - x) ** 2))


def gamp() -> Iterator[Line]:
    """Both sides start from a float32 matrix, so csbench's time includes packing it."""
    cases = [(f"instance {name}", 10_000, *point, 1) for name, point in INSTANCES.items()]
    cases += [("N = 2,000, rate 0.35, 40 dB", 2000, 0.35, 40, 20), ("N = 200", 200, 0.35, 40, 200)]
    for name, n, rate, gamma_db, repeats in cases:
        problem, x = draw(n, rate, gamma_db)
        problem = replace(problem, A=problem.A.astype(np.float32))
        arguments = problem.A, problem.y, problem.noise_var, 0.1
        seconds, answers = race(
            {
                "csbench": partial(repeated, repeats, cs.solve, "gamp", problem),
                "numpy": partial(repeated, repeats, baselines.numpy_gamp, *arguments),
            },
            rounds=9,
        )
        ours, (theirs, iterations) = answers.values()
        accuracy = f"{decibels(ours.x, x):.2f} and {decibels(theirs, x):.2f} dB, "
        accuracy += f"{ours.iterations} and {iterations} iterations"
        times = seconds["csbench"] / repeats, "NumPy float32", seconds["numpy"] / repeats
        yield Line(f"GAMP, {name}", *times, 2 if name == "instance A" else None, accuracy)


def grid() -> Iterator[Line]:
    (setting,) = cs.Experiment.load("regions").settings
    trial = Trial(setting.model, setting.cells[-1], 0)
    A = trial.A.astype(np.float32)
    problems = [replace(trial.problem(cell), A=A[: cell.m]) for cell in setting.cells]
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
    apart = np.mean([decibels(ours.x, trial.x) - decibels(x, trial.x) for ours, (x, _) in pairs])
    iterations = np.sum([(ours.iterations, count) for ours, (_, count) in pairs], axis=0)
    accuracy = "{:+.3f} dB on average, {:,} and {:,} iterations".format(apart, *iterations)
    job = "GAMP, a trial of the 117-cell grid"
    yield Line(job, seconds["csbench"], "NumPy float32", seconds["numpy"], 8, accuracy)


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
        others = ", ".join(f"{peer} {_time(seconds[peer])}" for peer in peers if peer != best)
        accuracy = "gaps {:.0e} and {:.0e}; {}".format(*gaps, others)
        job = f"LASSO to a gap of 1e-6, instance {name}"
        yield Line(job, seconds["csbench"], best, seconds[best], 3, accuracy)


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
    yield Line("Harness, per solve", each, "a budget of", 2e-3, 1, "10,000 solves that do nothing")


def store() -> Iterator[Line]:
    """Opening a folder of a million rows, against ten times the same for 100,000."""
    seconds = {}
    for trials in (1000, 10_000):
        rates = np.linspace(0.1, 1, 10)
        grid = {"n": 100, "rate": rates, "gamma_db": range(10), "prior": SPARSE}
        experiment = cs.Experiment(**grid, trials=trials, algorithms="lmmse")
        with tempfile.TemporaryDirectory() as folder:
            cs.run(experiment, folder, trials=1, progress=False)
            (header,) = Store(folder).headers().values()
            rows = Store(folder).rows(header).values()
            with closing(Store(folder).start(header)) as appender:
                for trial in range(1, trials):
                    appender.append([structs.replace(row, trial=trial) for row in rows])
            resume = partial(cs.run, experiment, folder, progress=False)
            seconds[trials], _ = race({"csbench": resume, "load": partial(cs.load, folder)}, 2)
    for job, key in (("Resuming", "csbench"), ("Loading", "load")):
        times = seconds[10_000][key], "10 x 100,000 rows", 10 * seconds[1000][key]
        yield Line(f"{job} a million rows", *times, None, "1x is linear growth")


JOBS = {job.__name__: job for job in (gamp, grid, lasso, theory, exact, harness, store)}


def main(names: list[str]) -> None:
    if wrong := set(names) - set(JOBS):
        sys.exit(f"Unknown job {wrong.pop()!r}. Choose from: {', '.join(JOBS)}.")
    found = machine()
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    print(f"{found['cpu']}, {found['cores']} cores; {'; '.join(found['blas'])}; {versions}\n")
    print("| job | csbench | peer | its time | ratio | target | accuracy: csbench and peer |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in names or JOBS:
        for line in JOBS[name]():
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
