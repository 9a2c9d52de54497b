"""Every theory call, at one point and at many."""

import numpy as np

import csbench as cs

from .common import SIZES, SPARSE, THREADS, Timed, use_threads

_OF_MANY = {
    "replica": lambda noise: cs.replica(
        SPARSE, np.linspace(0.12, 0.23, noise.size)[:, None], noise
    ),
    "thresholds": lambda noise: cs.thresholds(SPARSE, noise),
    "lasso_prediction": lambda noise: cs.lasso_prediction(SPARSE, 0.3, noise),
    "least_rate": lambda noise: cs.least_rate(SPARSE, 1e-3, noise[::10]),
}
_OF_ONE = {
    "fixed_points": lambda: cs.fixed_points(SPARSE, 0.19, 1e-6),
    "cusp": lambda: cs.cusp(SPARSE),
    "spectral": lambda: cs.replica(SPARSE, 0.3, 1e-6, matrix="ill-conditioned"),
    "quantized": lambda: cs.replica(SPARSE, 0.3, 1e-6, channel="sign"),
    "donoho_tanner": lambda: cs.donoho_tanner(SPARSE),
}


class Broadcast(Timed):
    params, param_names = (list(_OF_MANY), SIZES, THREADS), ["call", "size", "threads"]

    def setup(self, call, size, threads):
        use_threads(threads)
        self.noise = np.geomspace(1e-7, 1e-3, {"small": 1, "large": 100}[size])
        self.time_call(call)

    def time_call(self, call, *_):
        _OF_MANY[call](self.noise)


class Single(Timed):
    params, param_names = list(_OF_ONE), ["call"]

    def setup(self, call):
        self.time_call(call)

    def time_call(self, call):
        _OF_ONE[call]()
