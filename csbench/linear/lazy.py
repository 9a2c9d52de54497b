"""An i.i.d. Gaussian matrix that is drawn only along the vectors that it multiplies.

Each side keeps an orthonormal basis of its past inputs. Given all that has been revealed, the image
of a new direction is what the other side's products already fix, plus fresh noise outside the
other side's basis. So with `v` and `u` the two bases, and `a` and `b` that noise,

    sqrt(N) A = sum_k a_k v_k^T + sum_l u_l b_l^T + (a part that no product has touched)

The answers have exactly the law of a stored matrix's. The idea is that of Y. M. Lu, "Householder
Dice" (arXiv:2101.07464).
"""

import math
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np

from csbench.errors import OverBudget
from csbench.kernels.arrays import Array
from csbench.kernels.combine import add_and_project, add_combination, project, subtract
from csbench.kernels.normals import draw_normals
from csbench.kernels.threads import thread_count
from csbench.linear.operator import Operator

_ALREADY_SEEN = 1e-13  # of an input's norm: less than this outside the basis is rounding
_WORTH_A_THREAD = 100_000
_MOST_CANCELLATION = 100  # in squares, so the basis loses at most two digits


def _times(matrix: Array, vector: Array) -> Array:
    """Without BLAS, whose idle threads would slow the kernels down."""
    return np.einsum("ij,j->i", matrix, vector)


class _Side:
    """The vectors of one length. Long ones are written once, and corrected through small matrices.

    The basis is `mixing @ directions`, and the projected noise is `noise - overlaps @ basis`. Time
    goes on reading the long vectors, so each pass over them does all that it can.
    """

    def __init__(self, length: int, most: int, most_noise: int, rng: np.random.Generator) -> None:
        self.length, self.size, self.noises, self._rng = length, 0, 0, rng
        # Pages that are never written take no memory.
        self._directions, self._mixing = np.empty((most + 1, length)), np.zeros((most, most))
        self._noise = np.empty((most_noise + 2, length), np.float32)
        self._overlaps, self._norms = np.zeros((most_noise, most)), np.zeros(most)
        self._last, self._last_coordinates = np.zeros(length), np.zeros(0)
        # Row `noises` is drawn early, so that its products with the directions come free.
        self._next_dots = np.zeros(0)
        self._drawing: Future | None = None
        self._draw(0)

    @property
    def bytes(self) -> int:
        return self.length * (8 * self.size + 4 * self.noises)

    def _parts(self) -> tuple[Array, Array, Array, Array]:
        size, noises = self.size, self.noises
        small = self._mixing[:size, :size], self._overlaps[:noises, :size]
        return self._directions[:size], self._noise[:noises], *small

    def _draw(self, row: int) -> None:
        draw_normals(self._rng, self._noise[row])

    def draw_ahead(self, background: Executor) -> None:
        self._drawing = self._drawing or background.submit(self._draw, self.noises + 1)

    def _add_noise(self) -> None:
        directions, _, mixing, _ = self._parts()
        unseen = project(directions[self._next_dots.size :], self._noise[self.noises])
        self._overlaps[self.noises, : self.size] = _times(
            mixing, np.append(self._next_dots, unseen)
        )
        self.noises += 1
        if self._drawing:
            self._drawing.result()
        else:
            self._draw(self.noises)
        self._drawing = None

    def resolve(self, vector: Array) -> tuple[Array, Array] | None:
        """Grow the basis to hold a finite vector: its coordinates, and its products with noise."""
        # An iterate is close to the last, and their difference is far nearer to orthogonal.
        change = self._directions[self.size]
        squares, changed = subtract(vector, self._last, change)
        if not math.isfinite(squares):
            return None
        along_noise, before = project(self._parts()[1], vector), 0 * self._norms
        if changed < squares:
            before[: self.size] = self._last_coordinates
        else:
            change[:], changed = vector, squares
        coordinates = self._absorb(changed, _ALREADY_SEEN**2 * squares)
        coordinates += before[: self.size]
        self._last, self._last_coordinates = vector, coordinates
        return coordinates, along_noise - _times(self._parts()[3], coordinates)

    def _absorb(self, squares: float, negligible: float) -> Array:
        """The coordinates of the row after the last direction, which joins them if it is new."""
        (directions, _, mixing, _), vector = self._parts(), self._directions[self.size]
        coordinates = inside = _times(mixing, project(directions, vector))
        if self.size == self.length:
            return coordinates
        weights, outside = _times(mixing.T, inside), squares - np.square(inside).sum()
        cancelled = squares + np.square(weights * self._norms[: self.size]).sum()
        if cancelled > _MOST_CANCELLATION * outside:  # so orthogonalise it, and measure again
            add_combination(directions, -weights, vector)
            inside = _times(mixing, project(directions, vector))
            coordinates, squares = coordinates + inside, project(vector[None], vector)[0]
            weights, outside = _times(mixing.T, inside), squares - np.square(inside).sum()
        if outside <= negligible:
            return coordinates
        new, norm = self.size, math.sqrt(outside)
        self._norms[new] = math.sqrt(squares)
        self._mixing[new, : new + 1] = np.append(-weights, 1) / norm
        self.size += 1
        return np.append(coordinates, norm)

    def combine(self, of_noise: Array, of_basis: Array) -> Array:
        """With one coefficient more than there is noise, it adds fresh noise."""
        if of_noise.size > self.noises:
            self._add_noise()
        directions, noise, mixing, overlaps = self._parts()
        total = np.zeros(self.length)
        add_combination(noise, of_noise, total)
        of_directions = _times(mixing.T, of_basis - _times(overlaps.T, of_noise))
        self._next_dots = add_and_project(
            directions, of_directions, total, self._noise[self.noises]
        )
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
        streams = rng.spawn(2)
        self._sides = (
            _Side(n, most_in, most_out, streams[0]),
            _Side(m, most_out, most_in, streams[1]),
        )
        self._has_run_out = False
        self._scale, self._background = 1 / math.sqrt(n), ThreadPoolExecutor(1)

    @property
    def operator(self) -> Operator:
        shape = self._sides[1].length, self._sides[0].length
        return Operator(shape, self._forwards, self._backwards, is_standard=True)

    @property
    def needed(self) -> dict[str, float]:
        """The least budgets under which the solve would have ended as it did."""
        if self._has_run_out:
            return {"max_products": sys.float_info.max}
        held = sum(side.bytes for side in self._sides)
        return {"max_products": self.products, "memory_gb": held / 1e9}

    def _forwards(self, x: Array) -> Array:
        return self._multiply(x, *self._sides)

    def _backwards(self, z: Array) -> Array:
        return self._multiply(z, *self._sides[::-1])

    def _multiply(self, vector: Array, source: _Side, target: _Side) -> Array:
        if self.products >= self._max_products:
            self._has_run_out = True
            raise OverBudget(
                f"It used up the lazy matrix's budget of {self._max_products:,} products. "
                "Raise the matrix's max_products."
            )
        if source.bytes + target.bytes > 1e9 * self._memory_gb:
            self._has_run_out = True
            raise OverBudget(
                f"It used up the lazy matrix's budget of {self._memory_gb:g} GB after "
                f"{self.products:,} products. Raise the matrix's memory_gb."
            )
        self.products += 1
        if (resolved := source.resolve(vector)) is None:
            return np.full(target.length, np.nan)
        product = target.combine(*(self._scale * part for part in resolved))
        # An algorithm now works on the longer vector, which leaves a core free.
        if target.length >= max(source.length, _WORTH_A_THREAD) and thread_count() > 1:
            source.draw_ahead(self._background)
            target.draw_ahead(self._background)
        return product
