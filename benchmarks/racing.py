"""Timing contenders in turn, on the same instance."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import csbench as cs
from csbench.kernels.arrays import Array
from csbench.runner.provenance import machine

SPARSE = cs.BernoulliGaussian(0.1)
_REST_SECONDS = 0.15  # for the last contender's idle threads to stop spinning


def duration(seconds: float) -> str:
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


def draw(
    n: int, rate: float, gamma_db: float, prior: Any = SPARSE, **keys: Any
) -> tuple[cs.Problem, Array]:
    experiment = cs.Experiment(
        n=n, rate=rate, gamma_db=gamma_db, prior=prior, algorithms=[], **keys
    )
    instance = experiment.instance()
    return instance.problem, instance.x


def decibels(estimate: Array, x: Array) -> float:
    return 10 * np.log10(np.mean((estimate - x) ** 2))


def hardware() -> str:
    found = machine()
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    return f"{found['cpu']}, {found['cores']} cores; {'; '.join(found['blas'])}; {versions}"
