"""Every algorithm in the registry: time, memory, accuracy and iterations."""

import ast
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

import csbench as cs
from csbench.algorithms import registry

from .common import BLOCKS, SIZES, SPARSE, THREADS, Timed, instance, use_threads

# The checkout's registry, and not the installed commit's: asv pairs results by their position.
_SOURCE = Path(__file__).parents[2] / "csbench" / "algorithms" / "registry.py"
(_NAMES,) = (
    [name for name, module in ast.literal_eval(node.value).items() if module != "peers"]
    for node in ast.parse(_SOURCE.read_text()).body
    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "BUILT_IN"
)
_UNKNOWNS = {SPARSE: {"small": 500, "large": 3000}, BLOCKS: {"small": 200, "large": 1000}}
_TRIALS = 3


def _instances(name, size, trials):
    """Sparse signals if the algorithm takes them, and else blocks. Solving one warms it up."""
    if name in registry.names() and registry.find(name).name == name:  # here, and not an alias
        for prior, unknowns in _UNKNOWNS.items():
            drawn = [instance(unknowns[size], prior, trial) for trial in range(trials)]
            try:
                cs.solve(name, drawn[0].problem)
            except cs.NotApplicable:
                continue
            return drawn
    raise NotImplementedError


class Speed(Timed):
    params, param_names = (_NAMES, SIZES, THREADS), ["algorithm", "size", "threads"]

    def setup(self, name, size, threads):
        use_threads(threads)
        self.problem = _instances(name, size, 1)[0].problem

    def time_solve(self, name, *_):
        cs.solve(name, self.problem)


class Models(Timed):
    """GAMP on each kind of operator, and through a quantiser. Drawing the instance is included."""

    params, param_names = ["gaussian-lazy", "coupled", "dct", "sign"], ["model"]

    def setup(self, model):
        self.time_gamp(model)

    def time_gamp(self, model):
        keys = {"channel" if model == "sign" else "matrix": model}
        cs.solve("gamp", instance(3000, **keys).problem)


class Memory:
    params, param_names = _NAMES, ["algorithm"]

    def setup(self, name):
        self.problem = _instances(name, "large", 1)[0].problem

    def peakmem_solve(self, name):
        cs.solve(name, self.problem)


class Accuracy:
    params, param_names = (_NAMES, SIZES), ["algorithm", "size"]

    def setup_cache(self):
        """Solving once serves all three measures."""
        found = {}
        for name, size in product(_NAMES, SIZES):
            with suppress(NotImplementedError):
                drawn = _instances(name, size, _TRIALS)
                estimates = [cs.solve(name, each.problem) for each in drawn]
                errors = [e.x - each.x for e, each in zip(estimates, drawn, strict=True)]
                problem = drawn[0].problem
                bound = cs.replica(problem.prior, problem.m / problem.n, problem.noise_var).mmse
                iterations = np.mean([estimate.iterations or 1 for estimate in estimates])
                found[name, size] = float(np.mean(np.square(errors)) / bound), float(iterations)
        return found

    def setup(self, found, name, size):
        if (name, size) not in found:
            raise NotImplementedError

    def track_gap_db(self, found, name, size):
        return float(10 * np.log10(found[name, size][0]))

    # asv compares ratios, which mean nothing for a gap near 0 dB. This one is what gates.
    def track_mse_over_mmse(self, found, name, size):
        return found[name, size][0]

    def track_iterations(self, found, name, size):
        return found[name, size][1]

    track_gap_db.unit, track_mse_over_mmse.unit, track_iterations.unit = "dB", "ratio", "iterations"
