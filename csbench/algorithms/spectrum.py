"""What a few products tell of a matrix's spectrum."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from csbench.algorithms.blas_threads import one_blas_thread
from csbench.kernels.arrays import Array, read_only
from csbench.linear.products import Products, back_project
from csbench.theory.spectral_lasso import Spectrum

_LEAST_PROBED = 256  # columns: with fewer, one sweep cannot show that a matrix is benign
_FIRST_STEPS = 8
_MOST_STEPS = 1024
_MOST_EXACT_RANK = 1500
_STEPS_BEFORE_EXACT = 16


@lru_cache(maxsize=4)
def _signs(count: int) -> Array:
    return read_only(np.where(np.random.default_rng(0).random(count) < 0.5, -1.0, 1.0))


class Likeness:
    """How like an i.i.d. matrix each problem's is. It costs one sweep, when first asked."""

    def __init__(self, products: Products) -> None:
        self.products = products
        self.is_standard: bool = getattr(products.A, "is_standard", False)

    def power(self, k: int) -> float:
        """N times the variance of the entries.

        A mean takes up energy, and tells no more than one measurement does.
        """
        products = self.products
        mean = products.mean_energy[products.height[k]] if products.has_mean[k] else 0.0
        return float(products.row_energy[k] - mean / products.rows[k])

    def follows_iid_theory(self, k: int) -> bool:
        """Whether its columns and spectrum are as even as an i.i.d. matrix's, but for a mean.

        A spectrum that is more even still, as of orthogonal rows, has much the same best penalty.
        """
        if self.is_standard or not self.power(k) > 0:
            return True
        products, height = self.products, self.products.height[k]
        energy = products.energy[height]
        # The cube root of a chi-square is close to normal.
        mean, allowed = energy.sum() / energy.size, 0.03 + 6.5 * math.sqrt(2 / 9 / products.rows[k])
        if not mean * (1 - allowed) ** 3 < energy.min() <= energy.max() < mean * (1 + allowed) ** 3:
            return False
        return bool(self._spreads[height] < 1.05 + 4 * self._deviation(k))

    def is_benign(self, k: int) -> bool:
        """Whether its spectrum is spread no more than an i.i.d. matrix's, mean included."""
        if self.is_standard:
            return True
        if self.products.has_mean[k] or self.products.n < _LEAST_PROBED:
            return False
        return bool(self._spreads[self.products.height[k]] < 1.02 + 3 * self._deviation(k))

    def _deviation(self, k: int) -> float:
        """The standard deviation of the measured spread, if the matrix is i.i.d."""
        return 1.5 / math.sqrt(self.products.n + self.products.rows[k])

    @cached_property
    def _spreads(self) -> Array:
        """For each height, `|A^T A x|^2 / |A x|^2` at a random x, over its i.i.d. value."""
        products = self.products
        one_of_each = {products.rows[k]: k for k in products.tallest_first.tolist()}
        tallest_first = list(one_of_each.values())
        x, back = np.zeros((2, len(products.y), products.n))
        z, signs = -products.y, _signs(products.n)
        for k in tallest_first:
            # The sweep adds y and rounds at its scale, so A x is given that scale.
            size = np.abs(products.y[k]).max() or 1.0
            x[k] = signs * size / math.sqrt(products.row_energy[k] or 1.0)
        plain = np.array([k for k in tallest_first if not products.has_mean[k]], np.intp)
        if plain.size:
            products.sweeper().sweep(x, z, plain, back, np.full((len(x), 1), np.inf))

        spreads = np.ones(products.heights.size)
        for k in tallest_first:
            rows = products.rows[k]
            image = z[k, :rows]
            if products.has_mean[k]:
                with one_blas_thread():
                    image = products.matrices[k] @ x[k]
                    image = image - image.mean()
                    back[k] = back_project(products.matrices[k], image)
            expected = (1 + rows / products.n) * self.power(k) * np.square(image).sum()
            if expected > 0:
                spreads[products.height[k]] = np.square(back[k]).sum() / expected
        return spreads


def column_units(products: Products, k: int, length: int) -> Array:
    """The size of each block's columns, where one huge entry or row does not set it."""
    A, energy = products.matrices[k], products.energy[products.height[k]]
    if isinstance(A, np.ndarray):
        energy = np.zeros(products.n)
        for rows in np.array_split(A, 1 + A.size // 2**16):
            squares = np.square(rows, dtype=float)
            totals = squares.sum(axis=1)
            energy += np.einsum("i,ij->j", 1 / np.where(totals > 0, totals, 1), squares)
    return np.sqrt(energy.reshape(-1, length).mean(axis=1))


def ever_finer_spectra(A: Any, scales: Array) -> Iterator[tuple[Spectrum, Spectrum]]:
    """Quadratures for the spectrum of A with its columns multiplied by `scales`.

    Each comes with a coarser one: where the two agree, the finer can be trusted.
    """
    m, n = A.shape
    rank, seen = min(m, n), np.count_nonzero(scales)
    can_be_exact = isinstance(A, np.ndarray) and rank <= _MOST_EXACT_RANK
    if not (can_be_exact and rank <= 8 * _STEPS_BEFORE_EXACT):
        steps = _lanczos(A, scales)
        taken = list(itertools.islice(steps, _FIRST_STEPS))
        finer = _quadrature(taken, rank / seen)
        while len(taken) < (_STEPS_BEFORE_EXACT if can_be_exact else _MOST_STEPS):
            more = list(itertools.islice(steps, len(taken)))
            taken += more
            coarser, finer = finer, _quadrature(taken, rank / seen)
            yield finer, coarser
            if not more:
                return
    if can_be_exact:
        scaled = A * scales
        values = np.linalg.eigvalsh(scaled @ scaled.T if m <= n else scaled.T @ scaled)
        exact = Spectrum(np.maximum(values, 0), np.full(rank, 1 / seen))
        yield exact, exact


def _lanczos(A: Any, scales: Array) -> Iterator[tuple[float, float]]:
    """The diagonal and off-diagonal entries that Lanczos finds for the smaller Gram matrix.

    The vectors lose their orthogonality, which does a quadrature no harm.
    """
    m, n = A.shape
    vector = _signs(min(m, n)) / math.sqrt(min(m, n))
    previous, beside = np.zeros_like(vector), 0.0
    while True:
        if m <= n:
            image = A @ (scales**2 * back_project(A, vector))
        else:
            image = scales * back_project(A, A @ (scales * vector))
        diagonal = float(vector @ image)
        image = image - diagonal * vector - beside * previous
        beside = float(np.linalg.norm(image))
        yield diagonal, beside
        if not beside > 1e-14 * diagonal:
            return
        previous, vector = vector, image / beside


def _quadrature(steps: list[tuple[float, float]], total_weight: float) -> Spectrum:
    from scipy.linalg import eigh_tridiagonal

    diagonal, beside = np.array(steps).T
    values, vectors = eigh_tridiagonal(diagonal, beside[:-1])
    return Spectrum(np.maximum(values, 0), total_weight * vectors[0] ** 2)
