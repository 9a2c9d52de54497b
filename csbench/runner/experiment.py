"""What to run: an experiment, from a TOML file or from Python."""

import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError, positive, real_number, unknown, whole_number
from csbench.model import catalog
from csbench.model.data_files import DataFile
from csbench.model.instances import Cell, Instance, Model, Stack, Trial
from csbench.model.noise import NOISE_KEYS, noise_var_of
from csbench.model.priors import checked_prior

BUILT_IN_FOLDER = Path(__file__).parents[1] / "experiments"
MAX_SOLVES = 100_000_000
MAX_CELLS = 1_000_000
_DEFAULT_TRIALS = 20
_INSTANCE_KEYS = {"matrix": "A", "signals": "x", "measurements": "y"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """The keys of an experiment file. Each may also be given as the Python object it describes."""

    algorithms: Any
    n: Any = None
    rate: Any = None
    gamma_db: Any = None
    snr_db: Any = None
    noise_var: Any = None
    prior: Any = None
    matrix: Any = None
    channel: str = "gaussian"
    signals: Any = None
    measurements: Any = None
    instances: Any = None
    trials: int | None = None
    seed: int = 0
    timeout: float = 600.0
    memory_gb: float | None = None
    description: str = ""
    folder: Path = field(default_factory=Path.cwd)
    """What relative paths start from. For a file, it is the file's own folder."""

    model: Model = field(init=False, repr=False)
    cells: tuple[Cell, ...] = field(init=False, repr=False)
    trial_count: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if catalog.plain_name(self.channel) != "gaussian":
            raise unknown("channel", self.channel, ["gaussian"])
        self.__dict__.update(
            folder=Path(self.folder).resolve(),
            timeout=positive("timeout", self.timeout),
            memory_gb=None if self.memory_gb is None else positive("memory_gb", self.memory_gb),
            description=str(self.description),
        )
        lengths = [whole_number("n", n) for n in _axis("n", self.n)]
        self.__dict__["model"] = self._model(lengths)
        self.__dict__.update(cells=self._cells(lengths), trial_count=self._trial_count())
        if len(self.cells) * self.trial_count > MAX_SOLVES:
            raise InputError(f"Cells times trials may be at most {MAX_SOLVES:,}.")

    def _data_file(self, part: str) -> DataFile | None:
        value = getattr(self, part)
        if self.instances is not None:
            if value is not None:
                raise InputError(f"instances already holds the {part}, so leave {part} out.")
            value = self.instances
        if isinstance(value, os.PathLike) or (isinstance(value, str) and Path(value).suffix):
            value = {"file": value}
        table = catalog.plain_keys(value) if isinstance(value, Mapping) else {}
        if "file" not in table:
            if isinstance(value, np.ndarray):
                raise InputError(f"Save the {part} with numpy.save, and give the file's name.")
            if value is not None and (part != "matrix" or self.instances is not None):
                raise InputError(
                    f'Give {part} as a file, such as {{ file = "data.mat", key = "x" }}.'
                )
            return None
        if self.instances is not None:
            table["key"] = _INSTANCE_KEYS[part]
        table["file"] = self.folder / Path(str(table["file"])).expanduser()
        return catalog.construct(DataFile, part, table)

    def _model(self, lengths: list[int]) -> Model:
        matrix_file, signals_file, measurements_file = map(self._data_file, _INSTANCE_KEYS)
        prior = None if self.prior is None else catalog.build("prior", self.prior)
        if prior is None and signals_file is None:
            raise InputError(
                'The experiment needs a prior, such as { name = "bernoulli-gaussian", '
                "sparsity = 0.1 }, or signals from a file."
            )
        if measurements_file and not (matrix_file and signals_file):
            raise InputError("With measurements from a file, the matrix and signals must be too.")
        signals = measurements = None
        if matrix_file is None:
            matrix = catalog.build("matrix", self.matrix or "gaussian")
            length = lengths[0] if lengths else None
        else:
            matrix = Stack.of(matrix_file, matrix_file.matrices())
            length = matrix.shape[2]
        if signals_file:
            signals = Stack.of(signals_file, signals_file.vectors(length))
        if measurements_file and signals:
            measurements = Stack.of(measurements_file, measurements_file.vectors(matrix.shape[1]))
            counts = [stack.shape[0] for stack in (matrix, signals, measurements)]
            if counts[1] != counts[2] or counts[0] not in (1, counts[1]):
                raise InputError(
                    "The files hold {} matrices, {} signals and {} measurement vectors, which do "
                    "not pair up.".format(*counts)
                )
        return Model(whole_number("seed", self.seed, least=0), prior, matrix, signals, measurements)

    def _cells(self, lengths: list[int]) -> tuple[Cell, ...]:
        matrix, prior = self.model.matrix, self.model.prior
        stored = matrix if isinstance(matrix, Stack) else self.model.signals
        if stored is not None:
            if set(lengths) - {stored.shape[-1]}:
                raise InputError(
                    f"n is {', '.join(map(str, lengths))}, but {stored.source.file} is for "
                    f"{stored.shape[-1]} unknowns (its shape is {stored.shape[1:]})."
                )
            lengths = [stored.shape[-1]]
        most_rows = matrix.shape[1] if isinstance(matrix, Stack) else math.inf
        rates = [positive("rate", rate) for rate in _axis("rate", self.rate)]
        if not lengths:
            raise InputError("The experiment needs n, the number of unknowns.")
        if not rates and most_rows == math.inf:
            raise InputError("The experiment needs rate, the measurements per unknown.")
        noise_vars = self._noise_vars()
        if len(lengths) * len(rates) * len(noise_vars) > MAX_CELLS:
            raise InputError(f"An experiment may have at most {MAX_CELLS:,} cells.")
        cells = set()
        for n in lengths:
            if prior is not None:
                prior.entries_per_block(n)
            for rate in rates or [most_rows / n]:
                if not 1 <= (m := round(rate * n)) <= most_rows:
                    limit = f"the matrix has {most_rows}" if m else "at least one is needed"
                    raise InputError(f"A rate of {rate:g} with n = {n} is {m} rows, and {limit}.")
                cells |= {Cell(n, m, noise_var) for noise_var in noise_vars}
        return tuple(sorted(cells, key=lambda cell: (cell.n, cell.m, -(cell.noise_var or 0))))

    def _noise_vars(self) -> Sequence[float | None]:
        given = [key for key in NOISE_KEYS if getattr(self, key) is not None]
        measured = self.model.measurements is not None
        if not given and measured:
            return [None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise InputError(f"The experiment needs one of gamma_db, snr_db and noise_var{found}.")
        values = _axis(given[0], getattr(self, given[0]))
        if measured and len(values) > 1:
            raise InputError(f"Measurements from a file have one noise level, not {len(values)}.")
        if signals := self.model.signals:
            power = float(np.mean([signals.for_trial(t) ** 2 for t in range(signals.shape[0])]))
        else:
            power = checked_prior(self.model.prior).marginal.power
        return [noise_var_of(given[0], value, power) for value in values]

    def _trial_count(self) -> int:
        signals, measurements = self.model.signals, self.model.measurements
        if self.trials is None:
            return signals.shape[0] if signals else _DEFAULT_TRIALS
        return whole_number(
            "trials", self.trials, most=measurements.shape[0] if measurements else math.inf
        )

    def cell(
        self, n: int | None = None, rate: float | None = None, noise_var: float | None = None
    ) -> Cell:
        """The first cell with these values, to within the rounding of typed decimals."""
        for cell in self.cells:
            same_noise = noise_var is None or math.isclose(
                cell.noise_var or 0, noise_var, rel_tol=1e-4
            )
            if (
                n in (None, cell.n)
                and (rate is None or round(rate * cell.n) == cell.m)
                and same_noise
            ):
                return cell
        given = {"n": n, "rate": rate, "noise_var": noise_var}
        wanted = ", ".join(
            f"{key} = {value:g}" for key, value in given.items() if value is not None
        )
        raise InputError(f"The experiment has no cell with {wanted}.")

    def instance(self, trial: int = 0, **cell: Any) -> Instance:
        """A run's problem and true signal. `n`, `rate` and `noise_var` pick the cell."""
        found = self.cell(**cell)
        drawn = Trial(self.model, found.n, whole_number("trial", trial, least=0), found.m)
        return Instance(drawn.problem(found), drawn.x)

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Experiment", **overrides: Any) -> "Experiment":
        """An experiment from a file or a built-in name, with some of its keys replaced."""
        overrides = {key: value for key, value in overrides.items() if value is not None}
        if isinstance(source, Experiment):
            return replace(source, **overrides)  # which reads its data files anew
        path = _find(source)
        try:
            table = catalog.plain_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            return catalog.construct(
                cls, "the experiment", table | overrides | {"folder": path.parent}
            )
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source} is not valid TOML: {error}.") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def built_in_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.toml"))}


def _find(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected an Experiment, a file or a built-in name, not {source!r}.")
    path, built_in = Path(source).expanduser(), built_in_experiments()
    if path.is_file():
        return path
    if (name := catalog.plain_name(source)) in built_in:
        return built_in[name]
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name the experiment's TOML file.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no experiment file {source}.")
    raise unknown("experiment", str(source), built_in)


def _axis(name: str, value: Any) -> list[Any]:
    """The values of a number, a list, or a table with an inclusive start, stop and step."""
    if isinstance(value, Mapping):
        return catalog.construct(_Steps, f"the range of {name}", catalog.plain_keys(value)).values()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        if not value:
            raise InputError(f"{name} is an empty list.")
        return list(value)
    return [] if value is None else [value]


@dataclass(frozen=True)
class _Steps:
    start: float
    stop: float
    step: float

    def values(self) -> list[float]:
        for name in ("start", "stop", "step"):
            real_number(name, getattr(self, name), "a number", math.isfinite)
        steps = (self.stop - self.start) / self.step + 1e-9 if self.step else -1
        if not 0 <= steps < MAX_CELLS:
            raise InputError(
                f"Steps of {self.step} do not lead from {self.start} to {self.stop} "
                f"within {MAX_CELLS:,} values."
            )
        return [float(f"{self.start + i * self.step:.13g}") for i in range(int(steps) + 1)]
