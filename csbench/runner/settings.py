"""An experiment's settings: each combination of its matrices, channels and signals, with cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from csbench.errors import InputError, positive, whole_number
from csbench.files import DataFile
from csbench.model import catalog
from csbench.model.cell import Cell
from csbench.model.coupled import CoupledMatrix
from csbench.model.genie_limits import oracles_are_told, why_no_genie
from csbench.model.instances import Model
from csbench.model.learning import fitted_prior
from csbench.model.noise import NOISE_KEYS, noise_var_of
from csbench.model.real_signals import RealSignal
from csbench.model.stack import Stack
from csbench.runner.axes import MAX_CELLS, axis
from csbench.runner.parts import Part, file_table, parts
from csbench.runner.rows import CellRecord, SettingRecord
from csbench.theory.coverage import why_no_bound_in
from csbench.theory.system import System

if TYPE_CHECKING:
    from csbench.runner.experiment import Experiment

MAX_SETTINGS = 1000
_MOST_CHOICES = 16
_MOST_REDESIGNS = 4
_INSTANCE_KEYS = {"matrix": "A", "signals": "x", "measurements": "y"}


@dataclass(frozen=True)
class Setting:
    model: Model
    cells: tuple[Cell, ...]
    names: dict[str, str]
    """Of its matrix, its channel and its signal."""
    label: str
    """Those names that differ within the experiment."""
    prior_is_fitted_to: str
    """Empty unless csbench chose the prior that algorithms are told."""
    snr_db: dict[Cell, float]
    """Of the cells whose noise was stated so."""

    @cached_property
    def _cells_without_bound(self) -> dict[Cell, str]:
        """The exceptions, with their reasons, in a setting that theory covers."""
        model = self.model
        if model.why_no_bound:
            return {}
        return why_no_bound_in(System.of(model.prior, model.matrix, model.channel), self.cells)

    @property
    def lacks_bound(self) -> bool:
        """In any of its cells."""
        return bool(self.model.why_no_bound or self._cells_without_bound)

    def _cell_records(self) -> Iterator[CellRecord]:
        for cell in self.cells:
            record = CellRecord(
                cell,
                why_no_bound=self._cells_without_bound.get(cell, ""),
                why_no_genie=why_no_genie(self.model, cell) or "",
                snr_db=self.snr_db.get(cell),
            )
            if record != CellRecord(cell):
                yield record

    def record(self) -> SettingRecord:
        model, choices = self.model, []
        if isinstance(model.matrix, CoupledMatrix):
            choices = [
                model.matrix.in_words(cell, model.prior) for cell in self.cells[:_MOST_CHOICES]
            ]
            choices += ["and so on"] * (len(self.cells) > _MOST_CHOICES)
        return SettingRecord(
            instances=model.key,
            model=model.describe(),
            cells=list(self.cells),
            why_no_bound=model.why_no_bound,
            label=self.label,
            names=self.names,
            prior_is_fitted=bool(self.prior_is_fitted_to),
            choices=choices,
            by_cell=list(self._cell_records()),
            sparsity=None if model.signals is None else model.signals.sparsity,
            oracles_are_told=oracles_are_told(model),
            prior_is_fitted_to=self.prior_is_fitted_to,
        )


def settings_of(experiment: "Experiment") -> Iterator[Setting]:
    given = _parts(experiment)
    axes = {
        "signal": given["signals"] or [Part(None, "prior")],
        "matrix": given["matrix"] or parts("matrix", "gaussian", experiment.folder),
        "channel": given["channel"] or parts("channel", "gaussian", experiment.folder),
    }
    if math.prod(map(len, axes.values())) > MAX_SETTINGS:
        raise InputError(f"Matrices times channels times signals may be at most {MAX_SETTINGS:,}.")
    measurements, *more = [part.value for part in given["measurements"]] or [None]
    if more:
        raise InputError("measurements takes one file.")
    maker = _Maker(experiment)
    seen: dict[str, str] = {}
    for chosen in itertools.product(*axes.values()):
        names = {kind: part.label for kind, part in zip(axes, chosen, strict=True)}
        label = ", ".join(
            _brief(name, axes[kind]) for kind, name in names.items() if len(axes[kind]) > 1
        )
        signal, matrix, channel = (part.value for part in chosen)
        model = maker.model(signal, matrix, channel, measurements)
        if label and seen.setdefault(model.key, label) != label:
            raise InputError(f"{label} and {seen[model.key]} are the same instances.")
        is_fitted = experiment.prior is None and model.prior is not None
        levels = maker.cells(model)
        cells = sorted(levels, key=lambda cell: (cell.n, cell.m, -(cell.noise_var or 0)))
        snr_db = {}
        if experiment.snr_db is not None:
            snr_db = {cell: float(level) for cell, level in levels.items() if cell.noise_var}
        fitted_to = signal.training if is_fitted else ""
        yield Setting(model, tuple(cells), names, label, fitted_to, snr_db)


def _brief(label: str, rivals: list[Part]) -> str:
    """Only the parameters, if they are all that differs."""
    name, _, parameters = label.partition("(")
    alike = all(getattr(r.value, "name", None) == name and "(" in r.label for r in rivals)
    return parameters.removesuffix(")") if alike else label


def _parts(experiment: "Experiment") -> dict[str, list[Part]]:
    given = {key: getattr(experiment, key) for key in (*_INSTANCE_KEYS, "channel")}
    if experiment.instances is not None:
        if (table := file_table(experiment.instances)) is None:
            raise InputError('Give instances as a file, such as "data.mat".')
        for key, name in _INSTANCE_KEYS.items():
            if given[key] is not None:
                raise InputError(f"instances already holds the {key}, so leave {key} out.")
            given[key] = table | {"key": name}
    return {key: parts(key, value, experiment.folder) for key, value in given.items()}


@cache
def _real_signal(signal: RealSignal) -> tuple[Stack, Any]:
    """Its coefficients, and a prior fitted to other signals."""
    return Stack.of(signal, signal.vectors()), fitted_prior(signal.training_coefficients())


def _cell(model: Model, n: int, m: int, key: str | None, level: Any) -> Cell:
    """With the noise variance that a level of one of `NOISE_KEYS` states for this shape."""
    if key is None:
        return Cell(n, m, None)
    cell = Cell(n, m, noise_var_of(key, level, model.signal_power))
    if key != "snr_db":
        return cell
    # A matrix that is designed for the noise can change with it, and so change the power of A x.
    for _ in range(_MOST_REDESIGNS):
        before, cell = cell, Cell(n, m, noise_var_of(key, level, model.measured_power(cell)))
        if cell == before:
            break
    return cell


class _Maker:
    def __init__(self, experiment: "Experiment") -> None:
        self.experiment, self.seed = experiment, whole_number("seed", experiment.seed, least=0)
        self.lengths = [whole_number("n", n) for n in axis("n", experiment.n)]
        self.rates = [positive("rate", rate) for rate in axis("rate", experiment.rate)]
        self.prior = None if experiment.prior is None else catalog.build("prior", experiment.prior)

    def model(self, signal: Any, matrix: Any, channel: Any, measured: DataFile | None) -> Model:
        prior, signals, measurements = self.prior, None, None
        if prior is None and signal is None:
            raise InputError(
                'The experiment needs a prior, such as { name = "bernoulli-gaussian", '
                "sparsity = 0.1 }, or signals from a file."
            )
        if measured and not (isinstance(matrix, DataFile) and isinstance(signal, DataFile)):
            raise InputError("With measurements from a file, the matrix and signals must be too.")
        if measured and channel.edges is not None:
            raise InputError("Measurements from a file are used as they are, so leave channel out.")
        length = self.lengths[0] if self.lengths else None
        if isinstance(matrix, DataFile):
            matrix = Stack.of(matrix, matrix.matrices())
            length = matrix.shape[2]
        if isinstance(signal, RealSignal):
            signals, fitted = _real_signal(signal)
            prior = prior or fitted
        elif signal:
            signals = Stack.of(signal, signal.vectors(length))
        if measured and signals:
            measurements = Stack.of(measured, measured.vectors(matrix.shape[1]))
            counts = [stack.shape[0] for stack in (matrix, signals, measurements)]
            if counts[1] != counts[2] or counts[0] not in (1, counts[1]):
                raise InputError(
                    "The files hold {} matrices, {} signals and {} measurement vectors, which do "
                    "not pair up.".format(*counts)
                )
        return Model(self.seed, prior, matrix, channel, signals, measurements)

    def cells(self, model: Model) -> dict[Cell, Any]:
        """Each cell, with its noise level as the experiment states it."""
        matrix, lengths, rates = model.matrix, self.lengths, self.rates
        for stored in (matrix, model.signals):
            if isinstance(stored, Stack):
                if set(lengths) - {stored.shape[-1]}:
                    raise InputError(
                        f"n is {', '.join(map(str, lengths))}, but {stored.source} is for "
                        f"{stored.shape[-1]} unknowns (its shape is {stored.shape[1:]})."
                    )
                lengths = [stored.shape[-1]]
        most_rows = matrix.shape[1] if isinstance(matrix, Stack) else math.inf
        if not lengths:
            raise InputError("The experiment needs n, the number of unknowns.")
        if not rates and most_rows == math.inf:
            raise InputError("The experiment needs rate, the measurements per unknown.")
        key, levels = self._noise_levels(model)
        if len(lengths) * len(rates) * len(levels) > MAX_CELLS:
            raise InputError(f"An experiment may have at most {MAX_CELLS:,} cells.")
        cells: dict[Cell, Any] = {}
        for n in lengths:
            if model.prior is not None:
                model.prior.entries_per_block(n)
            for rate in rates or [most_rows / n]:
                if not 1 <= (m := round(rate * n)) <= most_rows:
                    limit = f"the matrix has {most_rows}" if m else "at least one is needed"
                    raise InputError(f"A rate of {rate:g} with n = {n} is {m} rows, and {limit}.")
                cells |= {_cell(model, n, m, key, level): level for level in levels}
        if not isinstance(matrix, Stack):
            matrix.check_rate(max(cell.m / cell.n for cell in cells))
            for cell in cells:
                matrix.check(cell, model.prior)
        return cells

    def _noise_levels(self, model: Model) -> tuple[str | None, list[Any]]:
        given = [key for key in NOISE_KEYS if getattr(self.experiment, key) is not None]
        measured = model.measurements is not None
        if not given and measured:
            return None, [None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise InputError(f"The experiment needs one of gamma_db, snr_db and noise_var{found}.")
        values = axis(given[0], getattr(self.experiment, given[0]))
        if measured and len(values) > 1:
            raise InputError(f"Measurements from a file have one noise level, not {len(values)}.")
        return given[0], list(values)
