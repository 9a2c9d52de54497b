"""The shape of a spatially coupled matrix, and choosing one.

Columns come in `blocks`, and rows in one more strip than that. Strip r has relative variance 1 on
block r, `backward` on the block before and `forward` on the one after. Strip 0, the seed, has
enough rows for BP to recover the first block. What is recovered no longer disturbs the next strip,
so a front moves on.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.evolution import evolve
from csbench.model.cell import Cell
from csbench.model.priors.base import Prior

_BLOCKS = (3, 4, 6, 8, 12, 16, 24, 32, 48)
_SEED_OVER_RATE = (0.6, 0.8, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2.0, 2.5)
_OTHER_AXES = {
    "forward": (0.05, 0.1, 0.2, 0.4),
    "backward": (1.0, 2.0, 4.0),
    "tail": (0.125, 0.25, 0.5, 0.75),
}
_MOST_ENTRIES = 4e8
_SIGNALS = 48
_ITERATIONS_PER_BLOCK = 60
_EXACT = 1e-14  # of the prior's variance


@dataclass(frozen=True)
class Coupling:
    """`seed_rate` is the seed's rows per column of a block.

    The other strips share the rest equally, except that the last has `tail` times as many.
    """

    rate: float
    blocks: int
    seed_rate: float
    forward: float
    backward: float
    tail: float

    @cached_property
    def strip_rates(self) -> Array:
        """Each strip's rows per column of a block."""
        parts = np.array([*[1.0] * (self.blocks - 1), self.tail])
        rest = self.rate * self.blocks - self.seed_rate
        return np.array([self.seed_rate, *(rest * parts / parts.sum())])

    @cached_property
    def shares(self) -> Array:
        """The share of each strip's energy that is in each block."""
        ahead = np.arange(self.blocks) - np.arange(self.blocks + 1)[:, None]
        weights = self.backward * (ahead == -1) + (ahead == 0) + self.forward * (ahead == 1)
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def reach(self) -> Array:
        """The first block of each strip, and the one after its last."""
        return np.clip(np.arange(self.blocks + 1)[:, None] + [-1, 2], 0, self.blocks)

    def evolved(self, prior: Prior, noise_var: float, hardness: Array | None = None) -> Array:
        """BP's MSE, for signals whose blocks are `hardness` times as hard as the average one."""
        hardness = np.ones((1, self.blocks)) if hardness is None else hardness
        noise_var = max(noise_var, _EXACT * prior.variance)
        arguments = self.shares, self.reach, self.strip_rates, noise_var, *_mmse_table(prior)
        return evolve(*arguments, hardness, _ITERATIONS_PER_BLOCK * self.blocks)


@lru_cache(maxsize=16)
def _mmse_table(prior: Prior) -> tuple[Array, Array]:
    """In float32's digits, so that every CPU makes the same choice."""
    log_snrs = np.linspace(-8, 36, 2201) - round(math.log(prior.variance))
    return log_snrs, prior.channel.mmse(np.exp(log_snrs)).astype(np.float32).astype(float)


def _fluctuation(prior: Prior, entries: float) -> float:
    """The relative deviation of how hard a block is, from its energy and from its noise."""
    marginal = prior.marginal
    weights, means, variances, _ = marginal.table
    offsets = (means - marginal.mean) ** 2
    kurtosis = weights @ (offsets**2 + 6 * offsets * variances + 3 * variances**2)
    kurtosis /= marginal.variance**2
    return round(math.sqrt((kurtosis + 1) * marginal.block_length / entries), 5)


@lru_cache(maxsize=4096)
def choose(prior: Prior, cell: Cell, **given: float) -> Coupling | None:
    """The coupling with the least MSE that four in five signals of this length reach.

    Short blocks differ in how hard they are, and the front stalls at a hard one, so each candidate
    is evolved on the same sample of such signals. What is `given` is kept. None means that no
    coupling leaves every strip a row.
    """
    rate, units = cell.m / cell.n, cell.n // prior.entries_per_block(cell.n)
    fitting = [count for count in _BLOCKS if 3 * cell.m * cell.n / count <= _MOST_ENTRIES]
    axes: dict[str, Any] = {
        "blocks": fitting or _BLOCKS[-1:],
        "seed_rate": [round(ratio * rate, 4) for ratio in _SEED_OVER_RATE],
        **_OTHER_AXES,
    } | {name: [value] for name, value in given.items()}
    normals = np.random.default_rng(0).standard_normal((max(axes["blocks"]), _SIGNALS // 2))

    def at(place: tuple[int, ...]) -> Coupling:
        return Coupling(rate, *(values[i] for values, i in zip(axes.values(), place, strict=True)))

    @cache
    def cost(place: tuple[int, ...]) -> float:
        candidate = at(place)
        count = candidate.blocks
        if count > units or candidate.strip_rates.min() * cell.n / count < 1:
            return math.inf
        spread = _fluctuation(prior, cell.n / count) * normals[:count].T
        hardness = np.ascontiguousarray(np.exp(np.vstack([spread, -spread])).round(4))
        reached = candidate.evolved(prior, cell.noise_var or 0, hardness)
        levels = 10 * np.log10(reached + _EXACT * prior.variance)
        # The mean settles near ties, and leads the search where most signals stall.
        return round(float(np.quantile(levels, 0.8) + 0.1 * levels.mean()), 2)

    best = _descend(cost, [len(values) for values in axes.values()])
    return at(best) if cost(best) < math.inf else None


def _descend(cost: Callable[[tuple[int, ...]], float], sizes: list[int]) -> tuple[int, ...]:
    """A local minimum on a grid, from the best point of a coarser one."""
    best = min(itertools.product(*(range(min(1, size - 1), size, 3) for size in sizes)), key=cost)
    while True:
        neighbours = [
            (*best[:axis], best[axis] + step, *best[axis + 1 :])
            for axis, size in enumerate(sizes)
            for step in (-1, 1)
            if 0 <= best[axis] + step < size
        ]
        if (better := min([best, *neighbours], key=cost)) == best:
            return best
        best = better
