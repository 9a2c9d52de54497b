"""Ridge regression `min |target - B u|^2 + noise_var |u|^2` by passes over a stored matrix B.

Each method returns None if factoring the Gram matrix should be quicker, or as soon as it falls
behind the pace that would beat it.
"""

import math
from collections.abc import Callable

import numpy as np

from csbench.kernels.arrays import Array
from csbench.linear.maps import products_of
from csbench.linear.products import Products
from csbench.linear.stored import residual_and_gradient
from csbench.model.problem import Problem

TOLERANCE = 1e-12  # of the gradient, relative to its size at u = 0
_CACHE_BYTES = 2**25
_LEAST_PACKED_WIDTH = 500  # below it, Python's cost for each pass outweighs the saving
_ROUND_TOLERANCE = 2e-3  # about what the packed matrix's 12 bits allow
_MOST_ROUNDS = 7
# Below this share of a column's energy, the noise does not cover what a small gradient can hide.
_LEAST_NOISE = 1e-9


def in_full_precision(B: Array, target: Array, noise_var: float) -> Array | None:
    """Conjugate gradients on B itself."""
    short, long = sorted(B.shape)
    # Forming and factoring the Gram matrix costs about this many passes over B.
    passes = short // (8 if B.nbytes < _CACHE_BYTES else 20)
    if passes * math.log(long / short) / 2 < -math.log(TOLERANCE):
        return None
    nothing = np.zeros(target.size)

    def gram_product(u: Array) -> Array:
        return -residual_and_gradient(B, u, nothing)[1]

    gradient = residual_and_gradient(B, np.zeros(B.shape[1]), target)[1]
    return _solve(gram_product, noise_var, gradient, TOLERANCE, passes + 10)


def by_refinement(B: Array, target: Array, noise_var: float) -> Array | None:
    """Rounds of conjugate gradients on a packed copy of a tall B, a quarter of its size.

    Each round starts from the gradient of B itself, so the answer is as accurate as without it.
    """
    m, width = B.shape
    if not _LEAST_PACKED_WIDTH <= width < m or noise_var == 0:
        return None
    products = products_of([Problem.trusted(A=B, y=np.zeros(m))])
    energy = products.energy.mean()
    if not noise_var > _LEAST_NOISE * energy > 0:
        return None
    # Forming and factoring the Gram matrix costs about this many passes over the packed copy.
    passes = width // 4
    if _expected_steps(width / m, noise_var / energy) > passes:
        return None
    steps_per_round = math.ceil(passes * math.log(_ROUND_TOLERANCE) / math.log(TOLERANCE)) + 10

    u = np.zeros(width)
    gradient = residual_and_gradient(B, u, target)[1]
    goal = TOLERANCE * _norm(gradient)
    for _ in range(_MOST_ROUNDS):
        size = _norm(gradient)
        if size <= goal:
            return u
        tolerance = max(_ROUND_TOLERANCE, 0.5 * goal / size)
        gram_product = _packed_gram_product(products, math.sqrt(energy / m))
        step = _solve(gram_product, noise_var, gradient / size, tolerance, steps_per_round)
        if step is None:
            return None
        u += size * step
        gradient = residual_and_gradient(B, u, target)[1] - noise_var * u
    return None


def _expected_steps(aspect: float, noise_share: float) -> float:
    """Steps to `TOLERANCE`, if the eigenvalues fill the Marchenko-Pastur interval."""
    least = (1 - math.sqrt(aspect)) ** 2 + noise_share
    largest = (1 + math.sqrt(aspect)) ** 2 + noise_share
    return -math.log(TOLERANCE) * math.sqrt(largest / least) / 2


def _packed_gram_product(products: Products, entry_size: float) -> Callable[[Array], Array]:
    """`u -> B^T B u` to about three digits, for `products` of B whose measurements are 0."""
    sweeper, live = products.sweeper(), products.tallest_first
    any_rounding = np.full((1, 1), np.inf)

    def gram_product(u: Array) -> Array:
        # The sweeper sums in float32, so B u is brought near 1.
        residual, gradient = np.zeros_like(products.y), np.empty((1, u.size))
        sweeper.sweep(u[None] / entry_size, residual, live, gradient, any_rounding)
        return -entry_size * gradient[0]

    return gram_product


def _norm(vector: Array) -> float:
    return math.sqrt(np.square(vector).sum())


def _solve(
    gram_product: Callable[[Array], Array],
    noise_var: float,
    gradient: Array,
    tolerance: float,
    most_steps: int,
) -> Array | None:
    """The u with `(B^T B + noise_var I) u = gradient`, if it is on course within `most_steps`."""
    u, direction = np.zeros(gradient.size), gradient
    first = squares = np.square(gradient).sum()
    for step in range(most_steps):
        if squares <= first * tolerance**2:
            return u
        if squares > 10 * first * tolerance ** (2 * step / most_steps):
            break
        response = gram_product(direction) + noise_var * direction
        length = squares / (direction * response).sum()
        u, gradient = u + length * direction, gradient - length * response
        before, squares = squares, np.square(gradient).sum()
        direction = gradient + squares / before * direction
    return None
