"""An i.i.d. Gaussian matrix that is drawn only along the vectors that it multiplies.

Each side keeps an orthonormal basis of its past inputs. Given all that has been revealed, the image
of a new direction is what the other side's products already fix, plus fresh noise outside the
other side's basis. So with `v` and `u` the two bases, and `a` and `b` that noise,

    sqrt(N) A = sum_k a_k v_k^T + sum_l u_l b_l^T + (a part that no product has touched)

The answers have exactly the law of a stored matrix's. The idea is that of Y. M. Lu, "Householder
Dice" (arXiv:2101.07464).
"""

import math

import numpy as np

from csbench.errors import OverBudget
from csbench.kernels.arrays import Array
from csbench.kernels.combine import add_combination, project
from csbench.model.operators import Operator

_ALREADY_SEEN = 1e-13  # of an input's norm: less than this outside the basis is rounding


def _times(matrix: Array, vector: Array) -> Array:
    """Without BLAS, whose idle threads would slow the kernels down."""
    return np.einsum("ij,j->i", matrix, vector)


class _Side:
    """The vectors of one length. Long ones are written once, and corrected through small matrices.

    The basis is `mixing @ directions`, and the projected noise is `noise - overlaps @ basis`.
    """

    def __init__(self, length: int, most: int, most_noise: int) -> None:
        self.length, self.size, self.noises = length, 0, 0
        # Pages that are never written take no memory.
        self._directions, self._mixing = np.empty((most, length)), np.zeros((most, most))
        self._noise = np.empty((most_noise, length), np.float32)
        self._overlaps = np.zeros((most_noise, most))

    @property
    def bytes(self) -> int:
        return self.length * (8 * self.size + 4 * self.noises)

    def _parts(self) -> tuple[Array, Array, Array, Array]:
        size, noises = self.size, self.noises
        small = self._mixing[:size, :size], self._overlaps[:noises, :size]
        return self._directions[:size], self._noise[:noises], *small

    def absorb(self, vector: Array) -> Array:
        """Grow the basis to hold the vector, which is overwritten, and return its coordinates."""
        directions, _, mixing, _ = self._parts()
        coordinates = _times(mixing, project(directions, vector))
        # Orthogonalising twice keeps the basis exact when the inputs are nearly parallel.
        missed = _times(mixing, project(directions, vector, -_times(mixing.T, coordinates)))
        coordinates += missed
        squares = project(vector[None], vector)[0] - np.square(missed).sum()
        if self.size == self.length or squares <= _ALREADY_SEEN**2 * np.square(coordinates).sum():
            return coordinates
        new, norm = self.size, math.sqrt(squares)
        self._directions[new] = vector
        self._mixing[new, : new + 1] = np.append(-_times(mixing.T, missed), 1) / norm
        self.size += 1
        return np.append(coordinates, norm)

    def draw_noise(self, rng: np.random.Generator) -> None:
        directions, _, mixing, _ = self._parts()
        fresh = rng.standard_normal(dtype=np.float32, out=self._noise[self.noises])
        inside = _times(mixing, project(directions, fresh.astype(float)))
        self._overlaps[self.noises, : self.size] = inside
        self.noises += 1

    def resolve(self, vector: Array) -> tuple[Array, Array]:
        """Absorb a vector: its coordinates, and its products with the projected noise."""
        along_noise = project(self._parts()[1], vector)
        coordinates = self.absorb(vector)
        return coordinates, along_noise - _times(self._parts()[3], coordinates)

    def combine(self, of_noise: Array, of_basis: Array) -> Array:
        directions, noise, mixing, overlaps = self._parts()
        total = np.zeros(self.length)
        add_combination(noise, of_noise, total)
        of_directions = _times(mixing.T, of_basis - _times(overlaps.T, of_noise))
        add_combination(directions, of_directions, total)
        return total


class LazyMatrix:
    """`products` counts the vectors multiplied, on either side.

    It is not itself the operator: that would be a cycle of references, and its gigabytes would wait
    for the garbage collector.
    """

    def __init__(
        self, m: int, n: int, rng: np.random.Generator, max_products: int, memory_gb: float
    ) -> None:
        self.products, self._max_products, self._memory_gb = 0, max_products, memory_gb
        # Each new direction costs 8 bytes an entry on its own side, and 4 on the other.
        most_in, most_out = (
            min(own, max_products + 1, 2 + int(1e9 * memory_gb / (8 * own + 4 * other)))
            for own, other in ((n, m), (m, n))
        )
        self._sides = _Side(n, most_in, most_out), _Side(m, most_out, most_in)
        self._rng, self._scale = rng, 1 / math.sqrt(n)

    @property
    def operator(self) -> Operator:
        shape = self._sides[1].length, self._sides[0].length
        return Operator(shape, self._forwards, self._backwards, is_standard=True)

    def _forwards(self, x: Array) -> Array:
        return self._multiply(x, *self._sides)

    def _backwards(self, z: Array) -> Array:
        return self._multiply(z, *self._sides[::-1])

    def _multiply(self, vector: Array, source: _Side, target: _Side) -> Array:
        if self.products >= self._max_products:
            raise OverBudget(
                f"It used up the lazy matrix's budget of {self._max_products:,} products. "
                "Raise the matrix's max_products."
            )
        if source.bytes + target.bytes > 1e9 * self._memory_gb:
            raise OverBudget(
                f"It used up the lazy matrix's budget of {self._memory_gb:g} GB after "
                f"{self.products:,} products. Raise the matrix's memory_gb."
            )
        self.products += 1
        if not math.isfinite(project(vector[None], vector)[0]):  # it must not enter the basis
            return np.full(target.length, np.nan)
        coordinates, along_noise = source.resolve(vector)
        if source.size > target.noises:
            target.draw_noise(self._rng)
        return target.combine(self._scale * coordinates, self._scale * along_noise)
