"""Signals that are drawn from the prior that algorithms are told."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.moments import Moments
from csbench.model.priors.base import Prior
from csbench.model.registry import is_built_in
from csbench.model.signals.base import Signal
from csbench.model.truth import Truth


@dataclass(frozen=True, eq=False)
class FromPrior(Signal):
    prior: Prior

    def like_prior(self, cell: Cell) -> Prior:
        return self.prior.at(cell.n, cell.m)

    def draw(self, cell: Cell, rng: np.random.Generator) -> Truth:
        return self.like_prior(cell).draw(cell.n, rng)

    @property
    def why_no_bound(self) -> str | None:
        return self.prior.why_no_bound

    @property
    def can_recur(self) -> bool:
        """A user's prior may pick from a set of stored signals."""
        return not is_built_in(self.prior)

    def recurs(self, cell: Cell) -> bool:
        return self.can_recur and super().recurs(cell)

    def moments(self, cell: Cell) -> Moments:
        prior = self.like_prior(cell)
        if not prior.has_even_moments:
            return super().moments(cell)
        return Moments(prior.power, prior.squared_sum(cell.n))

    def row_powers(self, A: Any, cell: Cell, met: slice = slice(None)) -> Array:
        prior = self.like_prior(cell)
        if not (prior.has_even_moments and isinstance(A, np.ndarray)):
            return super().row_powers(A, cell)
        of_one_pair = self.moments(cell).of_one_pair(cell.n)
        energy = np.einsum("ij,ij->i", A, A)
        return (prior.power - of_one_pair) * energy + of_one_pair * np.square(A.sum(axis=1))

    @property
    def oracles_are_told(self) -> str:
        return self.prior.oracles_are_told

    def oracle_fields(self, truth: Truth, cell: Cell, told: Prior | None) -> dict[str, Any]:
        return self.like_prior(cell).oracle_fields(truth)

    def why_no_genie(self, cell: Cell, least_noise: Callable[[], float]) -> str | None:
        return self.like_prior(cell).why_no_genie(least_noise)
