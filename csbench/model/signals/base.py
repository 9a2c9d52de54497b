"""A source of true signals. Unless it is a prior, no theory covers it."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from csbench.errors import InputError
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.checks import vector
from csbench.model.function_part import FunctionPart
from csbench.model.histogram import HISTOGRAM_WINS, most_noise_for_a_histogram_to_win
from csbench.model.moments import Moments
from csbench.model.part import Part
from csbench.model.priors.base import Prior
from csbench.model.priors.mixtures import BernoulliGaussian
from csbench.model.priors.sampled import examples
from csbench.model.truth import Truth

_MEASURED = 64  # examples
_ALIKE = 0.9  # the cosine between two signals
_SHARE_BY_CHANCE = 0.02  # of pairs: short or very sparse signals are now and then alike


class Summary(NamedTuple):
    """What some examples show."""

    moments: Moments
    sparsity: float
    """The largest share of an example's entries that are not zero."""
    has_repeats: bool
    are_alike: bool
    """Whether the estimate of one would often help with another."""
    most_noise_for_a_histogram_to_win: float

    @classmethod
    def of(cls, examples: Array) -> "Summary":
        seen = [signal.tobytes() for signal in examples if signal.any()]
        return cls(
            Moments.of_signals(examples),
            float(np.count_nonzero(examples, axis=1).max() / examples.shape[1]),
            len(set(seen)) < len(seen),
            _are_alike(examples[:_MEASURED]),
            most_noise_for_a_histogram_to_win(examples),
        )


def _are_alike(signals: Array) -> bool:
    signals = signals[signals.any(axis=1)]
    scaled = signals / np.abs(signals).max(axis=1, keepdims=True)
    directions = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    cosines = (directions @ directions.T)[np.triu_indices(len(signals), 1)]
    return bool((np.abs(cosines) > _ALIKE).sum() > _SHARE_BY_CHANCE * cosines.size)


class Signal(Part):
    """A subclass needs only `sample`. All else is then learned from examples."""

    kind = "signal"
    leading_arguments = 2

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """A signal of length `n`, with all its randomness from `rng`."""
        raise InputError(f"The {self.name} signal needs a method sample(n, rng).")

    @classmethod
    def of_function(cls, function: Callable[..., Any], parameters: Mapping[str, Any]) -> "Signal":
        return FunctionSignal(function, parameters)

    def draw(self, cell: Cell, rng: np.random.Generator) -> Truth:
        name = f"The {self.name} signal"
        x = vector(name, finite_array(name, self.sample(cell.n, rng)), cell.n, f"n is {cell.n}")
        return Truth(x.copy(), x != 0)

    @property
    def belief(self) -> Prior | None:
        """What algorithms are told, unless the experiment gives a prior."""
        return None

    @property
    def belief_is_fitted_to(self) -> str:
        return ""

    @property
    def basis(self) -> Any:
        """If x holds coefficients, and it is their synthesis that is measured: that operator."""
        return None

    @property
    def as_measured(self) -> "Signal":
        """The signal that the matrix multiplies, which differs only if there is a `basis`."""
        return self

    @property
    def peak(self) -> float | None:
        """The range of its values, for a PSNR."""
        return None

    @property
    def why_no_bound(self) -> str | None:
        return f"No theory covers the {self.name} signal, which follows no prior"

    def examples(self, cell: Cell) -> Array:
        """Signals in rows, which stand for them all. None that is drawn is ever scored."""
        return examples(lambda _, rng: self.draw(cell, rng), cell.n)

    def summary(self, cell: Cell) -> Summary:
        if cell.n not in self._summaries:
            self._summaries[cell.n] = Summary.of(self.examples(cell))
        return self._summaries[cell.n]

    @cached_property
    def _summaries(self) -> dict[int, Summary]:
        return {}

    @property
    def can_recur(self) -> bool:
        return True

    def recurs(self, cell: Cell) -> bool:
        """Whether two problems are likely to have one signal, and not merely able to."""
        return self.summary(cell).has_repeats or self.summary(cell).are_alike

    def digest(self, x: Array, cell: Cell) -> bytes:
        """Equal for signals that one process must not be given both of."""
        if self.summary(cell).are_alike:
            return b""
        return hashlib.sha256((x + 0.0).tobytes()).digest()

    def moments(self, cell: Cell) -> Moments:
        return self.summary(cell).moments

    def row_powers(self, A: Any, cell: Cell, met: slice = slice(None)) -> Array:
        """The mean square of each entry of `A x`. Of given signals, A has `met` some."""
        signals = [self.draw(cell, rng).x for rng in np.random.default_rng(1).spawn(_MEASURED)]
        # The gain varies far less from one signal to the next than the power does.
        gains = np.sum([np.square(A @ x) for x in signals], axis=0) / (
            np.square(signals).sum() or 1
        )
        return gains * cell.n * self.moments(cell).power

    def like_prior(self, cell: Cell) -> Prior | None:
        """One whose transitions are about those of these signals."""
        sparsity = self.summary(cell).sparsity
        return BernoulliGaussian(sparsity) if 0 < sparsity < 1 else None

    @property
    def oracles_are_told(self) -> str:
        return "each entry's magnitude"

    def oracle_fields(self, truth: Truth, cell: Cell, told: Prior | None) -> dict[str, Any]:
        return {"support": truth.support, "magnitudes": np.abs(truth.x)}

    def why_no_genie(self, cell: Cell, least_noise: Callable[[], float]) -> str | None:
        """`least_noise` gives the noise on an entry if all the others were known."""
        most_noise = self.summary(cell).most_noise_for_a_histogram_to_win
        if self.moments(cell).power == 0:
            return "With signals that are all zero, the magnitudes are the signal itself"
        return HISTOGRAM_WINS if most_noise and least_noise() < most_noise else None


class FunctionSignal(FunctionPart, Signal):
    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return self.function(n, rng, **self.given)
