"""The grid: a setting for each combination of parts, with a cell for each size and noise."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from csbench.errors import InputError, whole_number
from csbench.model import catalog, tables
from csbench.model.catalog import Reference
from csbench.model.cell import Cell
from csbench.model.channels.base import GaussianChannel
from csbench.model.channels.given import GivenMeasurements
from csbench.model.model import Model
from csbench.model.noise import noise_var_of
from csbench.model.signals.from_prior import FromPrior
from csbench.runner.identity.fingerprint import Fingerprint
from csbench.runner.keys import Design
from csbench.runner.picking import Place

MAX_SETTINGS = 1000
MAX_CELLS = 1_000_000
MAX_SOLVES = 5_000_000
_DEFAULT_TRIALS = 20
_MOST_REDESIGNS = 4


@dataclass(frozen=True)
class Setting:
    model: Model
    cells: tuple[Cell, ...]
    names: dict[str, str]
    """Of its part of each kind."""
    label: str
    """Those names that differ within the experiment."""
    prior_is_fitted: bool
    snr_db: dict[Cell, float]
    """Of the cells whose noise was stated so."""

    @property
    def place(self) -> Place:
        cells = {cell: self.snr_db.get(cell) for cell in self.cells}
        return Place(self.label, self.names, self.model.description, cells)


@dataclass(frozen=True)
class Choice:
    """One point of one item's sweep."""

    part: Any
    name: str
    shown: str
    """The parameters that were stated."""
    description: dict[str, Any]
    fingerprint: str = ""
    """Of a user's code, taken before any of it is called."""
    is_fixed: bool = False

    @classmethod
    def of(
        cls, reference: Reference, point: Mapping[str, Any], length: int | None = None
    ) -> "Choice":
        parameters = dict(point)
        is_fixed = parameters.pop("fixed", False) if reference.kind == "matrix" else False
        if not isinstance(is_fixed, bool):
            raise InputError(f"fixed must be true or false, not {is_fixed!r}.")
        part = reference.build(parameters, length)
        description, fingerprint = catalog.describe(part), ""
        if not reference.is_built_in:
            description["name"], fingerprint = reference.name, str(Fingerprint(part, by_value=True))
        if is_fixed:
            part.check_fixed()
            description["fixed"] = True
        stated = {key: description.get(key, point[key]) for key in point if key != "file"}
        if part is reference.target:
            stated = _unlike_defaults(part, description)
        shown = ", ".join(f"{key}={_shown(value)}" for key, value in stated.items())
        return cls(part, reference.name, shown, description, fingerprint, is_fixed)

    def numbered(self, number: int) -> "Choice":
        name = f"{self.name} {number}"
        return replace(self, name=name, description=self.description | {"name": name})

    @property
    def label(self) -> str:
        return f"{self.name}({self.shown})" if self.shown else self.name


def _unlike_defaults(part: Any, description: Mapping[str, Any]) -> dict[str, Any]:
    defaults = catalog.plain(
        {k: each.default for k, each in tables.parameters_of(type(part)).items()}
    )
    return {
        k: description[k] for k in defaults if k in description and description[k] != defaults[k]
    }


def _shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(catalog.plain(value))


def settings_of(design: Design) -> tuple[Setting, ...]:
    matrices = _choices(design.parts["matrix"])
    lengths = [*filter(None, (each.part.length for each in matrices)), *design.lengths, None]
    axes = {
        "signal": _choices(design.parts["signal"], lengths[0]) or [Choice(None, "prior", "", {})],
        "prior": _choices(design.parts["prior"]) or [Choice(None, "", "", {})],
        "matrix": matrices,
        "channel": _choices(design.parts["channel"]),
    }
    if math.prod(map(len, axes.values())) > MAX_SETTINGS:
        raise InputError(
            f"Priors times signals times matrices times channels may be at most {MAX_SETTINGS:,}."
        )
    settings: dict[str, Setting] = {}
    cell_count = 0
    for combination in itertools.product(*axes.values()):
        chosen = dict(zip(axes, combination, strict=True))
        varying = (_brief(chosen[kind], axes[kind]) for kind in axes if len(axes[kind]) > 1)
        setting = _setting(design, chosen, ", ".join(varying))
        if twin := settings.get(setting.model.key):
            raise InputError(f"{setting.label} and {twin.label} are the same instances.")
        if (cell_count := cell_count + len(setting.cells)) > MAX_CELLS:
            raise InputError(f"An experiment may have at most {MAX_CELLS:,} cells.")
        settings[setting.model.key] = setting
    found = tuple(settings.values())
    if (problems := cell_count * trial_count(design, found)) > MAX_SOLVES:
        raise InputError(f"Cells times trials may be at most {MAX_SOLVES:,}, not {problems:,}.")
    return found


def trial_count(design: Design, settings: Sequence[Setting]) -> int:
    models = [setting.model for setting in settings]
    if design.trials is None:
        return max(filter(None, (model.signal.count for model in models)), default=_DEFAULT_TRIALS)
    return whole_number("trials", design.trials, most=models[0].channel.count or math.inf)


def _choices(references: list[Reference], length: int | None = None) -> list[Choice]:
    """Objects that differ only in what a label cannot show are numbered."""
    stated: list[Choice] = []
    found = []
    for reference in references:
        for point in reference.points(own_keys=["fixed"]):
            choice = Choice.of(reference, point, length)
            namesakes = [each for each in stated if each.label == choice.label]
            if any(each.fingerprint == choice.fingerprint for each in namesakes):
                raise InputError(f"The experiment lists the {reference.kind} {choice.label} twice.")
            stated.append(choice)
            found.append(choice.numbered(len(namesakes) + 1) if namesakes else choice)
    return found


def _brief(choice: Choice, rivals: list[Choice]) -> str:
    """Only the parameters, if they are all that differs."""
    are_alike = all(rival.name == choice.name and rival.shown for rival in rivals)
    return choice.shown if are_alike else choice.label


def _setting(design: Design, chosen: dict[str, Choice], label: str) -> Setting:
    model = _model(design, chosen)
    levels = {
        _cell(model, n, m, design.noise_key, level): level
        for n, m in _shapes(design, model, chosen)
        for level in design.noise_levels
    }
    cells = sorted(levels, key=lambda cell: (cell.n, cell.m, -(cell.noise_var or 0)))
    model.matrix.check_rate(max(cell.m / cell.n for cell in cells))
    for cell in cells:
        model.matrix.check(cell, model.prior_at(cell))
    is_snr = design.noise_key == "snr_db"
    return Setting(
        model=model,
        cells=tuple(cells),
        names={kind: choice.label for kind, choice in chosen.items()},
        label=label,
        prior_is_fitted=chosen["prior"].part is None and model.prior is not None,
        snr_db={cell: float(level) for cell, level in levels.items() if is_snr and cell.noise_var},
    )


def _model(design: Design, chosen: dict[str, Choice]) -> Model:
    prior, matrix, channel = (chosen[kind].part for kind in ("prior", "matrix", "channel"))
    signal = chosen["signal"].part or FromPrior(prior)
    described = {
        "prior": chosen["prior"].description,
        "matrix": chosen["matrix"].description,
        "channel": {} if channel == GaussianChannel() else chosen["channel"].description,
        "signals": chosen["signal"].description,
    }
    if prior is None and (prior := signal.belief) is not None:
        described["prior"] = catalog.describe(prior)
    if design.measurements is not None:
        if described["channel"]:
            raise InputError("Given measurements are used as they are, so leave channel out.")
        channel = GivenMeasurements.of(design.measurements, matrix, signal)
        described["measurements"] = catalog.describe(channel)
    return Model(
        signal=signal,
        matrix=matrix,
        channel=channel,
        prior=prior,
        description={"seed": design.seed} | {key: each for key, each in described.items() if each},
        is_fixed=chosen["matrix"].is_fixed,
        users_code={kind: each.fingerprint for kind, each in chosen.items() if each.fingerprint},
    )


def _shapes(design: Design, model: Model, chosen: dict[str, Choice]) -> Iterator[tuple[int, int]]:
    lengths, most_rows = design.lengths, model.matrix.rows
    for choice in (chosen["matrix"], chosen["signal"]):
        if choice.part is not None and (length := choice.part.length):
            if set(lengths) - {length}:
                stated = ", ".join(map(str, lengths))
                raise InputError(f"n is {stated}, but {choice.name} is for {length} unknowns.")
            lengths = [length]
    if not lengths:
        raise InputError("The experiment needs n, the number of unknowns.")
    if not (design.rates or design.rows or most_rows):
        raise InputError("The experiment needs rate, the measurements per unknown, or m.")
    if len(lengths) * len(design.rates or design.rows) * len(design.noise_levels) > MAX_CELLS:
        raise InputError(f"An experiment may have at most {MAX_CELLS:,} cells.")
    for n in lengths:
        stated_as = {
            round(rate * n): f"A rate of {rate:g} with n = {n} is" for rate in design.rates
        }
        stated_as |= dict.fromkeys(design.rows, "m is")
        for m in stated_as or filter(None, [most_rows]):
            if not 1 <= m <= (most_rows or math.inf):
                limit = f"the matrix has {most_rows}" if m else "at least one is needed"
                raise InputError(f"{stated_as[m]} {m} rows, and {limit}.")
            if model.prior is not None:
                model.prior.at(n, m).entries_per_block(n)
            yield n, m


def _cell(model: Model, n: int, m: int, key: str | None, level: Any) -> Cell:
    """With the noise variance that a level of one of `NOISE_KEYS` states for this shape."""
    if key is None:
        return Cell(n, m, None)
    if key != "snr_db":
        return Cell(n, m, noise_var_of(key, level, 1.0))
    cell = Cell(n, m, noise_var_of(key, level, model.signal.moments(Cell(n, m, None)).power))
    # A matrix that is designed for the noise can change with it, and so change the power of A x.
    for _ in range(_MOST_REDESIGNS):
        before, cell = cell, Cell(n, m, noise_var_of(key, level, model.measured_power(cell)))
        if cell == before:
            break
    return cell
