"""What state evolution predicts for the coupled matrix."""

from dataclasses import astuple, dataclass
from typing import Any

from csbench.errors import non_negative, positive, whole_number
from csbench.model import catalog
from csbench.model.cell import Cell
from csbench.model.priors.base import Prior
from csbench.theory.system import System


@dataclass(frozen=True)
class CoupledPrediction:
    """GAMP's MSE if no block is harder than the average one, and the coupling that it is for."""

    mse: float
    blocks: int
    seed_rate: float
    forward: float
    backward: float
    tail: float


def coupled_prediction(
    prior: Prior, rate: float, noise_var: float, n: int, **given: Any
) -> CoupledPrediction:
    """For the matrix that an experiment draws. Any of its parameters may be given."""
    matrix, n = catalog.build("matrix", {"name": "coupled", **given}), whole_number("n", n)
    cell = Cell(n, round(positive("rate", rate) * n), non_negative("noise_var", noise_var))
    prior = System.of(prior, matrix).prior.at(cell.n, cell.m)
    found = matrix.coupling(cell, prior)
    mse = found.evolved(prior, noise_var).item()
    return CoupledPrediction(mse, *astuple(found)[1:])
