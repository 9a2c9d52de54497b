"""The exact posterior over support patterns, by a depth-first walk that shares its factorisations.

The model is `b ~ N(G u, G)` with u standard normal on the active blocks and zero elsewhere. With
`H = I + G`, a pattern S has the log likelihood `(b_S^T H_SS^-1 b_S - log det H_SS) / 2`, and under
it `u_S ~ N(H_SS^-1 b_S, H_SS^-1)`.

Going down, adding a block is one block step of a Cholesky factorisation, whose Schur complement
serves every pattern that goes on from there. Coming back up, each node holds the weight, mean and
covariance of the later blocks over all patterns below it, and one back-substitution extends those
to its own block. So no pattern is ever solved for by itself.
"""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elimination import factor_rows, schur_complement
from csbench.kernels.jit import ParallelKernel, helper, inline_helper

# Rows of a level's `vectors`: b's Schur complement, the solved block of it, and the moments.
_FIELD, _SOLVED, MEAN, PROBABILITY = range(4)


@inline_helper
def _factor_row(base: int, n: int, length: int, depth: int) -> int:
    """Where a level's factor starts. The next level's matrix follows it; level 0's is on top."""
    return base + depth * (n + length)


@inline_helper
def _add_block(
    work: Array,
    base: int,
    vectors: Array,
    n: int,
    length: int,
    depth: int,
    start: int,
    levels_left: int,
) -> float:
    """Eliminate the block at `start` from level `depth`, and return the gain in log likelihood."""
    factor, after = _factor_row(base, n, length, depth), start + length
    matrix, stop = factor - n if depth else 0, n if levels_left else after
    factor_rows(work, factor, matrix, start, length, stop)
    for j in range(np.uintp(start), np.uintp(stop)):
        vectors[depth + 1, _FIELD, j] = vectors[depth, _FIELD, j]
    gain, determinant = 0.0, 1.0
    for i in range(length):
        pivot = work[factor + i, start + i]
        solved = vectors[depth, _SOLVED, i] = vectors[depth + 1, _FIELD, start + i] / pivot
        for j in range(np.uintp(start + i + 1), np.uintp(stop)):
            vectors[depth + 1, _FIELD, j] -= solved * work[factor + i, j]
        gain += 0.5 * solved * solved
        determinant *= pivot
        if determinant > 1e200 or i == length - 1:
            gain, determinant = gain - math.log(determinant), 1.0
    # With one block left to add, only the diagonal blocks will be read.
    span = length if levels_left == 1 else n
    for corner in range(after, stop, span):
        end = min(corner + span, n)
        schur_complement(work, factor + length, matrix, factor, length, corner, end)
    return gain


@inline_helper
def _clear(vectors: Array, covariance: Array, depth: int, start: int) -> None:
    """Make the moments at `depth` those of a pattern with no block from `start` on."""
    n = np.uintp(covariance.shape[1])
    for i in range(np.uintp(start), n):
        vectors[depth, MEAN, i] = vectors[depth, PROBABILITY, i] = 0.0
        for j in range(np.uintp(start), n):
            covariance[depth, i, j] = 0.0


@inline_helper
def _back_substitute(
    work: Array, factor: int, start: int, after: int, covariance: Array, depth: int, stop: int
) -> None:
    """Multiply the block's rows of the covariance, up to `stop`, by the inverse of its factor."""
    for i in range(after - 1, start - 1, -1):
        for k in range(i + 1, after):
            weight = work[factor + i - start, k]
            for j in range(np.uintp(start), np.uintp(stop)):
                covariance[depth, i, j] -= weight * covariance[depth, k, j]
        scale = 1 / work[factor + i - start, i]
        for j in range(np.uintp(start), np.uintp(stop)):
            covariance[depth, i, j] *= scale


@helper
def _extend(
    work: Array, base: int, vectors: Array, covariance: Array, length: int, depth: int, start: int
) -> None:
    """Extend the moments at `depth` to the block at `start`, which was the last one added.

    With factor rows `[R, W]`, the block is `R^-1 (solved - W rest + standard normal noise)`.
    """
    n, after = covariance.shape[1], start + length
    factor, rest, end = _factor_row(base, n, length, depth - 1), np.uintp(after), np.uintp(n)
    for i in range(after - 1, start - 1, -1):
        row, total = factor + i - start, vectors[depth - 1, _SOLVED, i - start]
        for j in range(rest, end):
            covariance[depth, i, j] = 0.0
        for k in range(np.uintp(i + 1), end):
            if k < rest or vectors[depth, PROBABILITY, k] > 0:
                total -= work[row, k] * vectors[depth, MEAN, k]
            if k >= rest and vectors[depth, PROBABILITY, k] > 0:
                for j in range(rest, end):
                    covariance[depth, i, j] -= work[row, k] * covariance[depth, k, j]
        vectors[depth, MEAN, i], vectors[depth, PROBABILITY, i] = total / work[row, i], 1.0
    for i in range(start, after):
        for k in range(i, after):
            total = 1.0 if i == k else 0.0
            for j in range(rest, end):
                total -= covariance[depth, i, j] * work[factor + k - start, j]
            covariance[depth, i, k] = covariance[depth, k, i] = total
    _back_substitute(work, factor, start, after, covariance, depth, n)
    for i in range(start, after):
        for k in range(i + 1, n):
            upper = covariance[depth, i, k]
            if k < after:
                covariance[depth, i, k] = covariance[depth, k, i]
            covariance[depth, k, i] = upper
    _back_substitute(work, factor, start, after, covariance, depth, after)


@inline_helper
def _merge(
    vectors: Array, covariance: Array, depth: int, start: int, weight: float, parent_weight: float
) -> None:
    """Mix the moments at `depth` into their parent's."""
    share, kept = weight / (weight + parent_weight), parent_weight / (weight + parent_weight)
    first, n, parent = np.uintp(start), np.uintp(covariance.shape[1]), depth - 1
    for i in range(first, n):
        vectors[depth, MEAN, i] -= vectors[parent, MEAN, i]
    for i in range(first, n):
        apart = vectors[depth, MEAN, i]
        vectors[parent, MEAN, i] += share * apart
        vectors[parent, PROBABILITY, i] *= kept
        vectors[parent, PROBABILITY, i] += share * vectors[depth, PROBABILITY, i]
        for j in range(first, n):
            own = covariance[depth, i, j] + kept * apart * vectors[depth, MEAN, j]
            covariance[parent, i, j] = kept * covariance[parent, i, j] + share * own


@helper
def _walk(
    prefix: Array,
    first_free: int,
    length: int,
    log_priors: Array,
    best: float,
    cutoff: float,
    work: Array,
    base: int,
    vectors: Array,
    covariance: Array,
    best_with: Array,
) -> float:
    """Visit the patterns made of `prefix` and any blocks from `first_free` on; return their weight.

    Children are visited from the last block back, so a node's moments grow at the front.
    """
    blocks, most = best_with.size - 1, log_priors.size - 1
    n = blocks * length
    block, next_child = np.full(most + 1, -1), np.empty(most + 1, np.int64)
    likelihood, weight, top = np.zeros(most + 1), np.zeros(most + 1), np.zeros(most + 1)
    depth, arrived = 0, True
    while True:
        forced = depth < prefix.size
        if arrived:
            top[depth] = -np.inf if forced else likelihood[depth] + log_priors[depth]
            weight[depth] = math.exp(top[depth] - best) if top[depth] - best > cutoff else 0.0
            next_child[depth] = prefix[depth] if forced else blocks - 1
            if weight[depth] > 0:
                _clear(vectors, covariance, depth, (block[depth] + 1) * length)
        child = next_child[depth]
        lowest = prefix[depth] if forced else max(first_free, block[depth] + 1)
        arrived = depth < most and child >= lowest
        if arrived:
            gain = _add_block(
                work, base, vectors, n, length, depth, child * length, most - depth - 1
            )
            next_child[depth] -= 1
            depth += 1
            block[depth], likelihood[depth] = child, likelihood[depth - 1] + gain
            continue
        best_with[block[depth]] = max(best_with[block[depth]], top[depth])
        if depth == 0:
            return weight[0]
        top[depth - 1] = max(top[depth - 1], top[depth])
        if weight[depth] > 0:
            if weight[depth - 1] == 0:
                _clear(vectors, covariance, depth - 1, (block[depth - 1] + 1) * length)
            start = block[depth] * length
            _extend(work, base, vectors, covariance, length, depth, start)
            _merge(vectors, covariance, depth, start, weight[depth], weight[depth - 1])
            weight[depth - 1] += weight[depth]
        depth -= 1


@ParallelKernel
def walk_patterns(
    tasks: Array,
    length: int,
    log_priors: Array,
    best: float,
    cutoff: float,
    work: Array,
    vectors: Array,
    covariance: Array,
    best_with: Array,
    weights: Array,
) -> None:
    """Walk some subtrees side by side, each in its own slot of the last four arrays.

    A task is a row: its first free block, the size of its prefix, and the prefix. H is in the top
    rows of `work`, whose other rows the slots divide, and b is in each `vectors[slot, 0, 0]`.
    `best_with[j]` is raised to the greatest
    log weight of a pattern with block j (its last entry: of any pattern). Patterns whose log weight
    exceeds `best + cutoff` leave their moments at level 0, and their total in `weights`.
    """
    for slot in prange(tasks.shape[0]):
        prefix, n = tasks[slot, 2 : 2 + tasks[slot, 1]], vectors.shape[3]
        weights[slot] = _walk(
            prefix,
            tasks[slot, 0],
            length,
            log_priors,
            best,
            cutoff,
            work,
            n + slot * ((work.shape[0] - n) // weights.size),
            vectors[slot],
            covariance[slot],
            best_with[slot],
        )
