"""A rule for integrating over y. The sampler shows where it has point masses or a density."""

import math
from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.likelihoods import quadrature
from csbench.model.likelihoods.law import Law
from csbench.model.likelihoods.panels import tabulate

_SAMPLES = 2**18
_FAR_SAMPLES, _FAR = 2**14, 6.5  # with z spread evenly to this many deviations, for rare outcomes
_LEAST_REPEATS = 8
_LEAST_CONTINUOUS_SHARE = 0.01
_MOST_ATOMS = 1000
_QUANTILES = (0, 0.02, 0.5, 0.98, 1)
_NEGLIGIBLE = 1e-9
_TOLERANCE = 3e-5
_AS_GOOD_AS_FLAT = 1e9


@dataclass(frozen=True)
class Outcomes:
    """The mean of f is that of `sum(weights * P(y | z) * f)` over `z ~ N(0, power)`."""

    y: Array
    weights: Array
    power: float
    atoms: int
    """How many come first and stand alone. The rest are the nodes of Gauss-Legendre panels."""


def outcomes_of(law: Law) -> Outcomes:
    rng = np.random.default_rng(0)
    y, z = law.draw(_SAMPLES, rng)
    far_z = law.deviation * np.linspace(-_FAR, _FAR, _FAR_SAMPLES)
    far_y = law.sample(far_z, rng)
    every_y, every_z = np.append(y, far_y), np.append(z, far_z)
    values, counts = np.unique(every_y, return_counts=True)
    atoms = values[counts >= _LEAST_REPEATS]
    continuous = y[~np.isin(y, atoms)]
    if not atoms.size and _only_adds_noise(law, every_y, every_z):
        # Then one y stands for all, if z is spread so widely that it is as good as uniform.
        spread = _AS_GOOD_AS_FLAT * max(law.deviation, float(np.median(np.abs(y - z))))
        return Outcomes(np.zeros(1), np.array([math.sqrt(2 * math.pi) * spread]), spread**2, 1)
    if continuous.size < _LEAST_CONTINUOUS_SHARE * y.size:
        atoms = values[np.argsort(-counts, kind="stable")[: 4 * _MOST_ATOMS]]
        atoms = atoms[_density(law, atoms) > _NEGLIGIBLE]
        continuous = np.zeros(0)
    if not atoms.size + continuous.size > 0 or atoms.size > _MOST_ATOMS:
        raise law.refusal("has too many distinct values for the quadrature")
    nodes = weights = np.zeros(0)
    if continuous.size:
        edges = np.concatenate([np.quantile(continuous, _QUANTILES), atoms])
        span = float(np.ptp(np.quantile(continuous, [0.02, 0.98])))
        for end, side in ((values[0], -1), (values[-1], 1)):
            tail = [] if end in atoms else _tail_edges(law, end, side * span)
            edges = np.append(edges, [end, *tail])
        nodes, weights = _rule_for_density(law, np.unique(edges))
    weights = np.append(np.ones(atoms.size), weights)
    return Outcomes(np.append(atoms, nodes), weights, law.power, atoms.size)


def _only_adds_noise(law: Law, y: Array, z: Array) -> bool:
    shifted = law.log_likelihood(np.zeros(1), z - y)
    return np.allclose(law.log_likelihood(y, z), shifted, rtol=0, atol=1e-7)


def _density(law: Law, y: Array) -> Array:
    """That of y, or its probability if it is a point mass."""
    panels = tabulate(law, y, law.deviation, with_tails=False)
    return np.exp(panels.moments(np.arange(y.size), np.zeros(y.size), law.deviation)[0])


def _tail_edges(law: Law, end: float, step: float) -> list[float]:
    """Those beyond the sample's `end`, as far as there is any probability."""
    edges = []
    for distance in step * 4.0 ** np.arange(-1, 16):
        edges.append(end + distance)
        mass = _density(law, np.array([end + distance]))[0] * abs(distance)
        if mass > 100 / _SAMPLES:
            return []  # The sampler would have gone there, so the formula is not meant for such y.
        if mass < _NEGLIGIBLE:
            break
    return edges


def _rule_for_density(law: Law, edges: Array) -> tuple[Array, Array]:
    rows = np.zeros(edges.size - 1, np.intp)
    rule = quadrature.refined(
        lambda _, y: _density(law, y), rows, edges[:-1], edges[1:], _TOLERANCE
    )
    matters = rule.terms[0].sum(axis=1) > _NEGLIGIBLE
    return rule.nodes[matters].ravel(), rule.weights[matters].ravel()
