"""The parts from which instances are drawn, and the random streams that draw them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from csbench.model.cell import Cell
from csbench.model.channels.base import Channel, GaussianChannel
from csbench.model.matrices.base import Drawn, Matrix, StandIn
from csbench.model.moments import rounded
from csbench.model.part import Part
from csbench.model.priors.base import Prior
from csbench.model.priors.mixtures import BernoulliGaussian
from csbench.model.signals.base import Signal
from csbench.model.signals.from_prior import FromPrior

_WAY_OF_DRAWING = 2  # part of every key, to be raised when the streams are laid out anew


@dataclass(frozen=True, eq=False)
class Model:
    signal: Signal
    matrix: Matrix
    channel: Channel
    prior: Prior | None
    """What algorithms are told."""
    description: Mapping[str, Any]
    """The seed, and each part's name and parameters. It decides the random streams."""
    is_fixed: bool = False
    """Whether one draw of the matrix serves all trials."""
    users_code: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each part that is a user's. An edit changes the key, but not the streams."""
    purpose: str = "scoring"
    """Models with different purposes share no draw."""

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.prior, self.signal, self.matrix, self.channel) if part]

    def name_of(self, kind: str) -> str:
        return self.description["signals" if kind == "signal" else kind]["name"]

    def prior_at(self, cell: Cell) -> Prior | None:
        return None if self.prior is None else self.prior.at(cell.n, cell.m)

    def for_warming_up(self, run: str, matrix_repeats: bool) -> "Model":
        """Problems of the same shapes that have nothing in common with these, given data or not."""
        prior = self.prior or BernoulliGaussian(0.1)
        return replace(
            self,
            signal=FromPrior(prior),
            matrix=StandIn(self.matrix) if matrix_repeats else self.matrix,
            channel=GaussianChannel() if self.channel.count else self.channel,
            prior=prior,
            purpose=f"warming up {run}",
        )

    def measured_power(self, cell: Cell) -> float:
        """The mean square of an entry of `A x`, over signals, matrices and the cell's rows."""
        place = cell.m, *self.matrix_place(cell)
        if place not in self._powers:
            self._powers[place] = self._find_power(cell)
        return self._powers[place]

    def _find_power(self, cell: Cell) -> float:
        has_formula = self.matrix.bound_status != "absent" and not self.signal.why_no_bound
        if has_formula or not self.is_fixed:
            return self.matrix.measured_power(cell, self.prior_at(cell), self.signal.as_measured)
        # A matrix with no direction of its own measures a basis's coefficients directly.
        signal = self.signal if self.matrix.is_rotation_invariant else self.signal.as_measured
        return rounded(float(signal.row_powers(self.open_matrix(cell, 0).A, cell).mean()))

    def open_matrix(self, cell: Cell, trial: int) -> Drawn:
        index = 0 if self.is_fixed else trial
        seed = self.seed_of("matrix", index, *self.matrix_place(cell))
        return self.matrix.in_trial(index).open(cell, self.prior_at(cell), seed)

    @cached_property
    def _powers(self) -> dict[tuple, float]:
        return {}

    def matrix_place(self, cell: Cell) -> list[Any]:
        return [getattr(cell, name) for name in self.matrix.depends_on]

    def by_matrix(self, cells: Iterable[Cell]) -> list[list[Cell]]:
        """Sorted cells, in groups that share a trial's matrix. The last of each is its tallest."""
        return [list(group) for _, group in groupby(cells, attrgetter(*self.matrix.depends_on))]

    @property
    def oracles_are_told(self) -> str:
        told = self.signal.oracles_are_told, self.channel.also_tells_oracles
        return " and ".join(filter(None, told))

    def why_no_genie(self, cell: Cell) -> str | None:
        """None if gaps in this cell can be measured from the genie.

        It is linear. So it is the best estimator only if the noise, and what it is not told about
        the signal, are about Gaussian.
        """

        def least_noise() -> float:
            true_noise_var = self.channel.true_noise_var
            noise_var = cell.noise_var or 0 if true_noise_var is None else true_noise_var
            gain = self.measured_power(cell) / self.signal.moments(cell).power
            return noise_var / max(gain * cell.m / cell.n, 1e-300)

        return self.channel.why_no_genie or self.signal.why_no_genie(cell, least_noise)

    @cached_property
    def _name(self) -> str:
        described = dict(self.description)
        if self.matrix.limits:
            described["matrix"] = self.matrix.name
        return json.dumps([_WAY_OF_DRAWING, self.purpose, described], sort_keys=True)

    def seed_of(self, *place: Any) -> int:
        """The seed of a random stream, which no other model or place has."""
        return int.from_bytes(hashlib.sha256(f"{self._name}{place}".encode()).digest()[:16])

    @cached_property
    def key(self) -> str:
        """A name for these instances. It includes small draws, in case drawing ever changes."""
        hashed = hashlib.sha256(f"{self._name}{sorted(self.users_code.items())}".encode())
        rng = np.random.default_rng(0)
        for part in self.parts:
            if part.kind not in self.users_code:
                hashed.update(part.probe(rng))
        hashed.update(rng.standard_normal(16).tobytes())
        return hashed.hexdigest()[:16]
