"""The runner, the report, and what a user waits for before the first answer."""

import numpy as np

import csbench as cs

from .common import SIZES, SPARSE, THREADS, Timed

_TRIALS = {"small": 2, "large": 100}


def _constant(problem, value):
    return np.full(problem.n, value)


def _run(size, out=None, workers=None):
    experiment = cs.Experiment(
        n=100,
        trials=_TRIALS[size],
        rate=[0.3, 0.5],
        gamma_db=[10, 20, 30],
        prior=SPARSE,
        algorithms=[{"name": _constant, "value": [0, 1]}],
    )
    return cs.run(experiment, out, workers=workers, progress=False)


class Slow(Timed):
    number, warmup_time = 1, 0


class Runner(Slow):
    params, param_names = (SIZES, THREADS), ["size", "workers"]

    def time_run(self, size, workers):
        _run(size, workers=1 if workers == "one" else None)


class Report(Slow):
    params, param_names = SIZES, ["size"]

    def setup_cache(self):
        for size in SIZES:
            _run(size, size)

    def setup(self, size):
        self.results = cs.load(size)
        cs.leaderboard(self.results)

    def time_load(self, size):
        cs.load(size)

    def time_compare(self, size):
        cs.compare(self.results, self.results)

    def time_save(self, size):
        cs.Report(self.results).save("report")

    def peakmem_save(self, size):
        self.time_save(size)


class StartUp(Timed):
    number = 1  # a second call in the same process would find everything loaded

    def timeraw_import_the_command_line(self):
        return "import csbench.cli"

    def timeraw_first_bound(self):
        return "import csbench as cs; cs.replica(cs.BernoulliGaussian(0.1), 0.2, 1e-6)"

    def timeraw_first_compile(self):
        """One small GAMP solve, from an empty cache."""
        return """
        import os, tempfile
        with tempfile.TemporaryDirectory() as empty:
            os.environ["NUMBA_CACHE_DIR"] = empty
            import csbench as cs
            cs.solve("gamp", cs.Problem([[1, 2]], [1], 1, cs.BernoulliGaussian(0.5)))
        """
