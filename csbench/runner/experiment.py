"""What to run: an experiment, from a TOML file or from Python."""

import math
import os
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from csbench.errors import InputError, non_negative, positive, unknown, whole_number
from csbench.files import DataFile
from csbench.model import catalog
from csbench.model.cell import Cell
from csbench.model.instances import Instance, Model, Trial
from csbench.runner.axes import MAX_CELLS
from csbench.runner.settings import Setting, settings_of

BUILT_IN_FOLDER = Path(__file__).parents[1] / "experiments"
MAX_SOLVES = 5_000_000
_DEFAULT_TRIALS = 20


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
    channel: Any = "gaussian"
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

    settings: tuple[Setting, ...] = field(init=False, repr=False)
    trial_count: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.__dict__.update(
            folder=Path(self.folder).resolve(),
            timeout=positive("timeout", self.timeout),
            memory_gb=None if self.memory_gb is None else positive("memory_gb", self.memory_gb),
            description=str(self.description),
        )
        settings, cells = [], 0
        for setting in settings_of(self):
            settings.append(setting)
            if (cells := cells + len(setting.cells)) > MAX_CELLS:
                raise InputError(f"An experiment may have at most {MAX_CELLS:,} cells.")
        self.__dict__["settings"] = tuple(settings)
        self.__dict__["trial_count"] = self._trial_count()
        if self.problem_count > MAX_SOLVES:
            raise InputError(
                f"Cells times trials may be at most {MAX_SOLVES:,}, not {self.problem_count:,}."
            )

    @property
    def problem_count(self) -> int:
        return self.trial_count * sum(len(setting.cells) for setting in self.settings)

    def _trial_count(self) -> int:
        if self.trials is None:
            stacks = [setting.model.signals for setting in self.settings]
            counts = [s.shape[0] for s in stacks if s and isinstance(s.source, DataFile)]
            return max(counts, default=_DEFAULT_TRIALS)
        measurements = self.settings[0].model.measurements
        most = measurements.shape[0] if measurements else math.inf
        return whole_number("trials", self.trials, most=most)

    def cell(
        self,
        n: int | None = None,
        rate: float | None = None,
        noise_var: float | None = None,
        setting: str | None = None,
    ) -> tuple[Model, Cell]:
        """The first cell with these values, to within the rounding of typed decimals."""
        n = None if n is None else whole_number("n", n)
        rate = None if rate is None else positive("rate", rate)
        noise_var = None if noise_var is None else non_negative("noise_var", noise_var)
        settings = [each for each in self.settings if setting in (None, each.label)]
        if not settings:
            raise unknown("setting", setting, [each.label for each in self.settings])
        for model, cell in ((each.model, cell) for each in settings for cell in each.cells):
            if (
                n in (None, cell.n)
                and (rate is None or round(min(rate * cell.n, cell.m + 1)) == cell.m)
                and (
                    noise_var is None or math.isclose(cell.noise_var or 0, noise_var, rel_tol=1e-4)
                )
            ):
                return model, cell
        given = {"n": n, "rate": rate, "noise_var": noise_var}
        wanted = ", ".join(
            f"{key} = {value:g}" for key, value in given.items() if value is not None
        )
        raise InputError(f"The experiment has no cell with {wanted}.")

    def instance(self, trial: int = 0, **cell: Any) -> Instance:
        """A run's problem and true signal. `n`, `rate`, `noise_var` and `setting` pick the cell."""
        model, found = self.cell(**cell)
        return Trial(model, found, whole_number("trial", trial, least=0)).instance(found)

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Experiment", **overrides: Any) -> "Experiment":
        """An experiment from a file or a built-in name, with some of its keys replaced."""
        overrides = {key: value for key, value in overrides.items() if value is not None}
        if isinstance(source, Experiment):
            return replace(source, **overrides)  # which reads its data files anew
        path = find_file(source)
        folder = Path.cwd() if path.parent == BUILT_IN_FOLDER else path.parent
        try:
            table = catalog.plain_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            return catalog.construct(cls, "the experiment", table | overrides | {"folder": folder})
        except RecursionError:
            raise InputError(f"{source} nests its lists or tables too deeply.") from None
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source} is not valid TOML: {error}.") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def built_in_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.toml"))}


def find_file(source: Any) -> Path:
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
