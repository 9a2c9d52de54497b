"""Time each algorithm on each kind of problem at three sizes, beside its best baseline.

Run `python -m benchmarks.wide`, or give a regular expression for some rows and the largest N.
The shapes and noise levels are not those of `peers`, to which the kernels were tuned. A contender
counts only if its MSE is as good as csbench's.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.linalg import blas

import csbench as cs
from benchmarks import rivals
from benchmarks.baselines.theory import numpy_bp_mse, scipy_lasso_mse
from benchmarks.racing import decibels, draw, duration, hardware, race, repeated
from benchmarks.rivals import Rivals

SHAPES = {200: (0.45, 33), 2000: (0.27, 55), 20_000: (0.16, 44)}  # N: rate and gamma in dB
SPARSER = cs.BernoulliGaussian(0.025)
MIXTURE = cs.GaussianMixture([0.96, 0.025, 0.015], [0, 1, -0.5], [1e-6, 0.2, 2])
BLOCKS = cs.BlockBernoulliGaussian(0.05, 5)
AS_GOOD_DB = 0.5
_SAMPLE_SECONDS, _SLOW_SECONDS = 0.1, 2


@dataclass(frozen=True)
class Case:
    algorithm: str
    title: str
    rivals: Callable[[cs.Problem], Rivals]
    keys: dict[str, Any] = field(default_factory=dict)
    single: bool = False
    """Whether both sides start from a float32 matrix."""
    rivals_up_to: int = max(SHAPES)


_ILL = {"matrix": {"name": "ill-conditioned", "condition": 30}}
_SHIFTED = {"matrix": {"name": "shifted", "mean": 0.01}}
CASES = [
    *(
        Case("gamp", matrix, rivals.plain_gamp, {"matrix": matrix}, single=True)
        for matrix in ("gaussian", "rademacher", "shifted", "row-orthogonal", "dct")
    ),
    Case("gamp", "coupled", rivals.coupled_gamp, {"matrix": "coupled"}),
    Case("gamp", "three-part mixture", rivals.general_gamp, {"prior": MIXTURE}, single=True),
    Case("gamp", "blocks", rivals.general_gamp, {"prior": BLOCKS}, single=True),
    Case("gamp", "sign", rivals.general_gamp, {"channel": "sign"}, single=True),
    Case(
        "gamp",
        "4 bits",
        rivals.general_gamp,
        {"channel": {"name": "quantized", "bits": 4}},
        single=True,
    ),
    Case("em-gamp", "gaussian", rivals.blind_gamp, single=True),
    Case("vamp", "ill-conditioned", rivals.vamps, _ILL),
    Case("vamp", "dct", rivals.vamps, {"matrix": "dct"}),
    Case("lasso", "gaussian", rivals.lassos),
    Case("lasso", "ill-conditioned", rivals.lassos, _ILL),
    # Coordinate descent crawls on a matrix with a mean.
    Case("lasso", "shifted", rivals.lassos, _SHIFTED, rivals_up_to=2000),
    Case("lasso", "dct", rivals.lassos, {"matrix": "dct"}),
    Case("group-lasso", "blocks", rivals.group_lassos, {"prior": BLOCKS}),
    Case("lmmse", "gaussian", partial(rivals.ridges, is_genie=False)),
    Case("genie", "gaussian", partial(rivals.ridges, is_genie=True)),
]


def _raced(
    contenders: dict[str, Callable[[], Any]], is_small: bool = False
) -> tuple[dict[str, float], dict[str, Any]]:
    """Quick ones are repeated within a sample. Slow ones, warm from a smaller size, run once."""
    for contender in contenders.values() if is_small else ():
        contender()
    once, answers = race(contenders, rounds=1)
    if max(once.values()) > _SLOW_SECONDS:
        return once, answers
    counts = {name: 1 + int(_SAMPLE_SECONDS / seconds) for name, seconds in once.items()}
    batches = {name: partial(repeated, counts[name], each) for name, each in contenders.items()}
    seconds, answers = race(batches, rounds=3, is_warm=True)
    return {name: seconds[name] / counts[name] for name in seconds}, answers


@cache
def _read_rate(size: int) -> float:
    """Bytes a second at which BLAS reads an array of this many."""
    A = np.ones((size // 4096 + 1, 1024), np.float32)
    seconds, _ = _raced({"csbench": partial(np.dot, A, A[0])})
    return A.nbytes / seconds["csbench"]


@cache
def _gemm_rate() -> float:
    A = np.ones((2000, 2000), order="F")
    return 2 * 2000**3 / _raced({"csbench": partial(blas.dgemm, 1.0, A, A)})[0]["csbench"]


def _limit(case: Case, problem: cs.Problem, iterations: int | None) -> float | None:
    """One read of the matrix and one of its 16-bit copy an iteration, or a Gram matrix by GEMM."""
    if not isinstance(A := problem.A, np.ndarray) or "lasso" in case.algorithm:
        return None
    if "gamp" in case.algorithm:
        return A.nbytes / _read_rate(A.nbytes) + iterations * 2 * A.size / _read_rate(2 * A.size)
    return problem.m**2 * problem.n / _gemm_rate() if case.algorithm == "vamp" else None


def _cell(case: Case, n: int) -> str:
    problem, x = draw(n, *SHAPES[n], **{"prior": SPARSER} | case.keys)
    if case.single and isinstance(problem.A, np.ndarray):
        problem = replace(problem, A=problem.A.astype(np.float32))
    ours = partial(cs.solve, case.algorithm, problem)
    with np.errstate(all="ignore"):
        theirs = case.rivals(problem) if n <= case.rivals_up_to else {}
        seconds, answers = _raced({"csbench": ours, **theirs}, n == min(SHAPES))
    own, estimate = seconds.pop("csbench"), answers.pop("csbench")
    good = [k for k in seconds if decibels(answers[k], x) < decibels(estimate.x, x) + AS_GOOD_DB]
    if not good:
        return f"{duration(own)}, the baseline fails" if theirs else duration(own)
    best, limit = min(good, key=seconds.get), _limit(case, problem, estimate.iterations)
    rival = "" if best == "NumPy" else f" {best}"
    beside = f" ({limit / own:.0%})" if limit else ""
    return f"{duration(own)}, **{seconds[best] / own:.1f}x**{rival}{beside}"


def _theory() -> Iterator[tuple[str, str]]:
    """At one point, where a plain script has the least to lose."""
    point, sign = (SPARSER, 0.17, 1e-4), {"channel": "sign"}
    calls = {
        "replica": (
            partial(cs.replica, *point),
            partial(numpy_bp_mse, SPARSER.sparsity, *point[1:]),
        ),
        "lasso_prediction": (
            partial(cs.lasso_prediction, *point),
            partial(scipy_lasso_mse, SPARSER.sparsity, *point[1:]),
        ),
        "replica, ill-conditioned": [partial(cs.replica, *point, **_ILL)],
        "replica, sign": [partial(cs.replica, *point, **sign)],
        "thresholds": [partial(cs.thresholds, SPARSER, 1e-4)],
        "fixed_points": [partial(cs.fixed_points, *point)],
        "least_rate": [partial(cs.least_rate, SPARSER, 1e-3, 1e-4)],
    }
    for name, contenders in calls.items():
        own, *theirs = _raced(dict(zip(("csbench", "SciPy"), contenders, strict=False)))[0].values()
        yield f"`{name}`", duration(own) + "".join(f", **{t / own:.1f}x** SciPy" for t in theirs)


def _commands() -> Iterator[tuple[str, str]]:
    commands = [
        "--help",
        "list",
        "bound --sparsity 0.04 --rate 0.17 --gamma-db 44",
        "run quick --n 200 --out small",
        "run quick --out old",
        "run quick --out new --no-report",
        "report old",
        "compare old new",
    ]
    with tempfile.TemporaryDirectory() as warm, tempfile.TemporaryDirectory() as timed:
        for command in commands:
            for folder in (warm, timed):
                start, arguments = time.perf_counter(), ["-m", "csbench", *command.split()]
                done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
            assert done.returncode < 2, done.stderr
            yield f"`csbench {command}`", duration(time.perf_counter() - start)


def main(pattern: str = "", largest: str = "inf") -> None:
    sizes = [n for n in SHAPES if n <= float(largest)]
    print(hardware(), end="\n\n")
    print("| algorithm | problem |", " | ".join(f"N = {n:,}" for n in sizes), "|")
    print("| --- " * (2 + len(sizes)) + "|")
    for case in (case for case in CASES if re.search(pattern, f"{case.algorithm} {case.title}")):
        cells = " | ".join(_cell(case, n) for n in sizes)
        print(f"| `{case.algorithm}` | {case.title} | {cells} |", flush=True)
    print("\n| call | time |\n| --- | --- |")
    for title, rows in (("theory", _theory), ("commands", _commands)):
        for name, text in rows() if re.search(pattern, title) else ():
            print(f"| {name} | {text} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
