"""Dividing the tree of support patterns into tasks, and putting their moments together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from csbench.kernels import patterns
from csbench.kernels.arrays import Array
from csbench.kernels.elimination import work_space
from csbench.kernels.threads import thread_count
from csbench.machine import require_memory

OPERATIONS_PER_MICROSECOND = 20_000
_VISIT = 2000  # a pattern's fixed cost, in floating-point operations
_PER_MOMENT = 4  # for each entry of a pattern's covariance
_LONGEST_TASK = 2e9  # operations: Ctrl-C is answered between tasks
_LEAST_TASKS = 6
_LEAST_PARALLEL = 2e7
# Patterns that together hold under e^-50 of the posterior are left out of its moments.
_NEGLIGIBLE_NATS = 50


@dataclass(frozen=True)
class Posterior:
    """The moments of u on `columns`. Elsewhere it is zero, but for a negligible probability."""

    columns: Array
    mean: Array
    covariance: Array
    block_probabilities: Array


def pattern_count(blocks: int, most: int) -> int:
    return sum(math.comb(blocks, k) for k in range(most + 1))


@cache
def operations(blocks: int, most: int, length: int) -> float:
    """The work of visiting every pattern of up to `most` of `blocks` blocks."""
    if not most:
        return 0.0
    later = np.arange(blocks, dtype=float)  # blocks after the one that is added
    updated = 0 if most == 1 else later + (later if most == 2 else later**2)
    own = _VISIT + (updated + 1 / 3) * length**3 + _PER_MOMENT * ((later + 1) * length) ** 2
    return float(own.sum()) + sum(operations(left, most - 1, length) for left in range(blocks))


def posterior(gram: Array, scale: float, b: Array, length: int, log_priors: Array) -> Posterior:
    """The posterior of `kernels.patterns`, with G the upper triangle of `scale * gram`.

    A first walk weighs every pattern. A block whose best pattern is negligible is then dropped, and
    a second walk over the rest gathers the moments.
    """
    blocks = b.size // length
    first = _Walk(gram, scale, b, length, log_priors, gather=False)
    for _ in first.run(0.0, np.inf):
        pass
    *best_with, best = first.best_with.max(axis=0)
    cutoff = -_NEGLIGIBLE_NATS - math.log(pattern_count(blocks, log_priors.size - 1))
    kept = np.flatnonzero(np.array(best_with) - best > cutoff)
    columns = (kept[:, None] * length + np.arange(length)).ravel()
    del first

    second = _Walk(
        gram[np.ix_(columns, columns)], scale, b[columns], length, log_priors[: kept.size + 1], True
    )
    total, (mean, probability) = 0.0, np.zeros((2, columns.size))
    covariance = np.zeros((columns.size, columns.size))
    for weight, vectors, own_covariance in second.run(best, cutoff):
        kept_share, share = total / (total + weight), weight / (total + weight)
        apart = vectors[patterns.MEAN] - mean
        covariance *= kept_share
        covariance += share * (own_covariance + np.outer(kept_share * apart, apart))
        probability = kept_share * probability + share * vectors[patterns.PROBABILITY]
        total, mean = total + weight, mean + share * apart
    block_probabilities = np.zeros(blocks)
    block_probabilities[kept] = probability[::length]
    return Posterior(columns, mean, covariance, block_probabilities)


class _Walk:
    """One pass over all patterns, with a slot of work space for each thread."""

    def __init__(
        self, gram: Array, scale: float, b: Array, length: int, log_priors: Array, gather: bool
    ) -> None:
        n, self.length, self.log_priors = b.size, length, log_priors
        self.blocks, self.most = n // length, log_priors.size - 1
        self.operations = operations(self.blocks, self.most, length)
        slots = min(thread_count(), 16) if self.operations > _LEAST_PARALLEL else 1
        self.work = work_space(n + slots * max(self.most * (n + length) - n, 0), n)
        shape = slots, self.most + 1, n * gather, n * gather
        require_memory(8 * math.prod(shape), "exact-mmse's posterior covariance")
        self.covariance = np.zeros(shape)
        self.vectors = np.zeros((slots, self.most + 1, 4, n))
        self.best_with = np.full((slots, self.blocks + 1), -np.inf)
        np.multiply(gram, scale, out=self.work[:n, :n])
        self.work[np.diag_indices(n)] += 1
        self.vectors[:, 0, 0] = b

    def _tasks(self) -> Array:
        """Subtrees that cover the tree, the largest first. Neighbours are of much the same size."""
        limit = np.clip(self.operations / _LEAST_TASKS, _LEAST_PARALLEL / 2, _LONGEST_TASK)
        tasks = []
        undivided: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        while undivided:
            first, prefix = undivided.pop()
            size = operations(self.blocks - first, self.most - len(prefix), self.length)
            if size > limit:
                undivided += [(first + 1, prefix), (first + 1, (*prefix, first))]
            else:
                size += (
                    sum((self.blocks - j) ** 2 for j in prefix[: self.most - 2]) * self.length**3
                )
                tasks.append(
                    (size, [first, len(prefix), *prefix, *[0] * (self.most - len(prefix))])
                )
        return np.array([task for _, task in sorted(tasks, reverse=True)])

    def run(self, best: float, cutoff: float) -> Iterator[tuple[float, Array, Array]]:
        """The weight, vectors and covariance of each task that has any weight."""
        tasks, slots = self._tasks(), len(self.vectors)
        for start in range(0, len(tasks), slots):
            weights = np.zeros(slots)
            patterns.walk_patterns(
                *(tasks[start : start + slots], self.length, self.log_priors, best, cutoff),
                *(self.work, self.vectors, self.covariance, self.best_with, weights),
                microseconds=(slots > 1) * self.operations / OPERATIONS_PER_MICROSECOND,
            )
            for slot in np.flatnonzero(weights):
                yield weights[slot], self.vectors[slot, 0], self.covariance[slot, 0]
