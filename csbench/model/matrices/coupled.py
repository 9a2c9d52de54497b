"""The spatially coupled ensemble."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, non_negative, positive, whole_number
from csbench.kernels.arrays import Array
from csbench.linear.protected import protected_array
from csbench.model.cell import Cell
from csbench.model.matrices.base import Ensemble
from csbench.model.matrices.coupling import Coupling, choose
from csbench.model.moments import rounded
from csbench.model.priors.base import Prior
from csbench.model.priors.mixtures import BernoulliGaussian
from csbench.model.registry import register_part
from csbench.model.signals.base import Signal

MAX_BLOCKS = 500


@register_part("coupled")
@dataclass(frozen=True)
class CoupledMatrix(Ensemble):
    """A Gaussian band that lets BP reach the MMSE in Region 3. What is not given is chosen."""

    bound_status = "borrowed from the i.i.d. matrix"
    borrows_bound = True
    depends_on = Cell._fields
    blocks: int | None = None
    seed_rate: float | None = None
    forward: float | None = None
    backward: float | None = None
    tail: float | None = None

    def __post_init__(self) -> None:
        if self.blocks is not None:
            self._set(blocks=whole_number("blocks", self.blocks, least=2, most=MAX_BLOCKS))
        for name in self._given.keys() - {"blocks"}:
            check = non_negative if name == "forward" else positive
            self._set(**{name: check(name, getattr(self, name))})

    @property
    def _given(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if value is not None}

    @property
    def notes(self) -> Sequence[str]:
        return [
            "Any gain on the coupled matrix comes from the design of the matrix, not from a better "
            "algorithm. It has as many rows, of the same power, as the i.i.d. matrix."
        ]

    def coupling(self, cell: Cell, prior: Prior | None) -> Coupling:
        if prior is None:
            raise InputError("The coupled matrix is designed for a prior, so give one.")
        if prior.why_no_bound:
            raise InputError(f"{prior.why_no_bound} to design the coupled matrix.")
        found = choose(prior, cell, **self._given)
        if found is None:
            raise InputError(
                f"A {cell.m} x {cell.n} matrix is too small to couple: a strip would have no row, "
                "or a block no column. Raise n or the rate, or lower blocks or seed_rate."
            )
        return found

    def choices(self, cell: Cell, prior: Prior | None) -> str:
        """The coupling of a cell, and what state evolution predicts for it."""
        found = self.coupling(cell, prior)
        assert prior is not None
        mse_db = 10 * np.log10(found.evolved(prior, cell.noise_var or 0).item() + 1e-300)
        return (
            f"N = {cell.n:,}, rate {found.rate:.4g}, noise variance {cell.noise_var:.3g}: "
            f"{found.blocks} blocks, seed_rate {found.seed_rate:g}, forward {found.forward:g}, "
            f"backward {found.backward:g}, tail {found.tail:g}, predicted MSE {mse_db:.1f} dB"
        )

    def check(self, cell: Cell, prior: Prior | None) -> None:
        self.coupling(cell, prior)

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 6 * 3 * cell.m * cell.n / self.coupling(cell, prior).blocks

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        """The seed hears the first block most, which matters if the blocks differ in power."""
        moments = signal.moments(cell)
        if moments.entry_powers is None:
            return moments.power
        coupling = self.coupling(cell, prior)
        rows, columns = _edges(coupling, cell, prior)
        block_powers = np.add.reduceat(moments.entry_powers, columns[:-1]) / np.diff(columns)
        return rounded(np.diff(rows) @ coupling.shares @ block_powers / cell.m)

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        from csbench.linear.band import BandMatrix, Strip

        coupling = self.coupling(cell, prior)
        row_edges, columns = _edges(coupling, cell, prior)
        rows = itertools.pairwise(row_edges.tolist())
        widths, strips = np.diff(columns), []
        for (top, bottom), (first, last), shares in zip(
            rows, coupling.reach, coupling.shares, strict=True
        ):
            scales = np.repeat(np.sqrt(shares / widths)[first:last], widths[first:last])

            def fill(entries: Array, scales: Array = scales) -> None:
                rng.standard_normal(dtype=np.float32, out=entries)
                entries *= scales.astype(np.float32)

            entries = protected_array((bottom - top, scales.size), fill, np.float32)
            strips.append(Strip(slice(top, bottom), slice(*columns[[first, last]]), entries))
        return BandMatrix(strips, cell.n)

    def probe(self, rng: np.random.Generator) -> bytes:
        """It is of one design, so that a change to the way of choosing shows too."""
        A = CoupledMatrix().draw(Cell(2000, 400, 1e-6), BernoulliGaussian(0.1), rng)
        return (np.round((A @ np.ones(2000))[-8:], 3) + 0.0).tobytes()


def _edges(coupling: Coupling, cell: Cell, prior: Prior | None) -> tuple[Array, Array]:
    """The rows at which strips start and the columns at which blocks do, each with the end."""
    assert prior is not None
    unit = prior.entries_per_block(cell.n)
    columns = unit * (np.arange(coupling.blocks + 1) * (cell.n // unit) // coupling.blocks)
    ends = np.cumsum([0, *coupling.strip_rates]) * cell.n / coupling.blocks
    return np.floor(ends + 0.5).astype(int), columns
