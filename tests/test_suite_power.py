"""Each timing in the asv suite takes enough samples for asv to call a slowdown significant."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest

from benchmarks import regress, suite

compare = pytest.importorskip("asv.commands.compare")
statistics = pytest.importorskip("asv_runner.statistics")


def benchmarks():
    for found in pkgutil.iter_modules(suite.__path__):
        module = importlib.import_module(f"{suite.__name__}.{found.name}")
        for _, owner in inspect.getmembers(module, inspect.isclass):
            if owner.__module__ == module.__name__:
                for name, method in inspect.getmembers(owner, inspect.isfunction):
                    yield owner, name, method


def fewest_samples(owner, method):
    rounds, repeat = (getattr(method, key, getattr(owner, key)) for key in ("rounds", "repeat"))
    return rounds * (repeat if isinstance(repeat, int) else repeat[0])


def share_flagged(samples, slowdown, tries=300):
    """How often a benchmark with 10% noise is worse in every one of the gate's measurements."""
    rng = np.random.default_rng(0)

    def measure(seconds):
        times = (seconds * (1 + 0.1 * rng.standard_normal(samples))).tolist()
        median, stats = statistics.compute_stats(times, 1)
        return median, (stats, times)

    def is_worse():
        (old, old_stats), (new, new_stats) = measure(1.0), measure(slowdown)
        return compare._is_result_better(old, new, old_stats, new_stats, regress.TIME_FACTOR)

    return np.mean([all(is_worse() for _ in range(regress.MEASUREMENTS)) for _ in range(tries)])


def test_every_timing_catches_a_slowdown_and_passes_none():
    timings = [(owner, method) for owner, name, method in benchmarks() if name.startswith("time")]
    assert timings
    for samples in {fewest_samples(*timing) for timing in timings}:
        assert share_flagged(samples, 1.5) >= 0.98, samples
        assert share_flagged(samples, 1.0) == 0, samples


def test_no_time_is_tracked_as_a_single_number():
    assert not [
        name for _, name, method in benchmarks() if getattr(method, "unit", "") == "seconds"
    ]
