"""Timing contenders in turn, on the same instance."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import csbench as cs
from csbench.kernels.arrays import Array
from csbench.runner.provenance import machine

SPARSE = cs.BernoulliGaussian(0.1)
INSTANCES = {"A": (0.23, 50), "B": (0.5, 30)}  # rate and gamma in dB
_REST_SECONDS = 0.15  # for the last contender's idle threads to stop spinning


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


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int, is_warm: bool = False
) -> tuple[dict, dict]:
    """Each contender's median seconds and its answer. csbench is warmed up, unless it `is_warm`."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    answers = {} if is_warm else {"csbench": contenders["csbench"]()}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(_REST_SECONDS)
            start = time.perf_counter()
            answers[name] = contender()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}, answers


def quickest(variants: Iterable[Callable[[], Any]], rounds: int = 3) -> Callable[[], Any]:
    """The variant of a baseline that suits this machine, which is found before the race."""
    numbered = {str(index): variant for index, variant in enumerate(variants)}
    seconds, _ = race(numbered, rounds, is_warm=True)
    return numbered[min(seconds, key=seconds.get)]


def sweep_blocks(A: Any) -> list[int | None]:
    """The sizes of block worth trying in a baseline's sweep. None is the whole matrix."""
    is_large = isinstance(A, np.ndarray) and A.nbytes > 2**24
    return [None, 2**21, 2**23] if is_large else [None]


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
