"""An experiment as the data by which it is run and stored, with its parts packed for the workers.

Making a plan runs the user's parts. Using one does not.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from csbench.errors import InputError, real_number
from csbench.model import registry
from csbench.model.assumption import THE_TRUTH, Assumption
from csbench.model.catalog import Reference, plain
from csbench.model.cell import Cell
from csbench.model.metrics.base import Metric
from csbench.model.model import Model
from csbench.model.part import Part
from csbench.model.rehearsal import rehearse
from csbench.runner import predictions
from csbench.runner.entries import Entry, assumed_in_words
from csbench.runner.identity.code import Code, imported_since, pickled, search_path
from csbench.runner.identity.fingerprint import Fingerprint
from csbench.runner.identity.sources import csbench_digest, local_sources
from csbench.runner.keys import Design
from csbench.runner.picking import Place
from csbench.runner.rows import COLUMNS, MetricRecord, SettingRecord
from csbench.runner.settings import Setting, settings_of, trial_count

_METRIC_KEYS = ("label", "higher_is_better", "worst")
_MOST_CHOICES = 16

Assumed = dict[str, dict[str, Any]]
"""The tables of `assume`, by their words. A prior among them is a `Reference`."""


class Parts(NamedTuple):
    """What a worker draws and scores with."""

    models: Mapping[str, Model]
    metrics: Sequence[tuple[list[str], Metric]]
    """Each with the names of its columns."""
    assumptions: Mapping[str, Assumption]


@dataclass(frozen=True)
class Shipment:
    code: Code
    """It loads as `Parts`."""
    has_users_code: bool = False
    strings: frozenset[str] = frozenset()
    """Those in that code, any of which may name a file."""


@dataclass(frozen=True)
class Traits:
    """What the rules of fairness need to know of a setting."""

    key: str
    is_timed: bool
    matrix_repeats: bool
    """Whether it is the same in every draw."""
    matrix_recurs: bool
    """Whether trials share it, for that reason or because it is fixed."""
    signal_can_recur: bool
    signal_recurs: bool
    kinds: tuple[str, ...]


@dataclass(frozen=True)
class PlannedSetting:
    record: SettingRecord
    traits: Traits
    grids: list[list[Cell]]
    """Its cells, in groups that share a matrix."""
    place: Place
    largest: Cell
    matrix_bytes: float


@dataclass(frozen=True)
class Plan:
    settings: list[PlannedSetting]
    trials: int
    metrics: list[MetricRecord]
    assumptions: dict[str, str]
    """A digest of each, by its words."""
    built_in_parts: dict[str, str]
    what_was_read: list[str]
    held_bytes: float
    shipment: Shipment

    @property
    def problem_count(self) -> int:
        return self.trials * sum(len(each.record.cells) for each in self.settings)

    @property
    def lacks_bound(self) -> bool:
        """In any of its cells."""
        return any(cell.mmse is None for each in self.settings for cell in each.record.by_cell)


def assumed_by(entries: Sequence[Entry], folder: Path) -> Assumed:
    assumed = {
        assumed_in_words(table): dict(table) for e in entries for table in e.assumptions if table
    }
    for table in assumed.values():
        if "prior" in table:
            table["prior"] = Reference.of("prior", table["prior"], folder)
    return assumed


def plan_in_worker(request: Code) -> Plan:
    """For an experiment with the user's own parts, whose files it takes a snapshot of."""
    before = set(sys.modules)
    with request.imports():
        design, assumed = request.load()
        plan, parts = make_plan(design, settings_of(design), assumed)
        sources = {**local_sources(imported_since(before)), **request.sources}
        code = replace(
            request, pickled=plan.shipment.code.pickled, sources=sources, search_path=search_path()
        )
        strings = frozenset(Fingerprint(parts, by_value=True).strings)
    return replace(plan, shipment=Shipment(code, True, strings))


def make_plan(design: Design, settings: Sequence[Setting], assumed: Assumed) -> tuple[Plan, Parts]:
    metrics, records = _metrics(design.metrics)
    assumptions = {words: _assumption(table, settings) for words, table in assumed.items()}
    digests = {words: str(Fingerprint(each, by_value=True)) for words, each in assumptions.items()}
    models = {setting.model.key: setting.model for setting in settings}
    if not design.is_built_in:
        rehearse([(each.model, each.cells) for each in settings], [each for _, each in metrics])
    planned = [_planned(setting, [each for _, each in metrics]) for setting in settings]
    parts = Parts(models, metrics, {"": THE_TRUTH, **assumptions})
    every_part = list(
        {id(part): part for model in models.values() for part in model.parts}.values()
    )
    told = [each.prior for each in assumptions.values() if each.prior is not None]
    plan = Plan(
        settings=planned,
        trials=trial_count(design, settings),
        metrics=records,
        assumptions=digests,
        built_in_parts=_built_in_code([*every_part, *told]),
        what_was_read=list(dict.fromkeys(filter(None, (p.what_was_read for p in every_part)))),
        held_bytes=sum(part.held_bytes for part in every_part),
        shipment=Shipment(Code(pickled=pickled(parts, "the experiment's parts"))),
    )
    return plan, parts


def _built_in_code(parts: Sequence[Part]) -> dict[str, str]:
    """A user's subclass rests on ours too."""
    digests = {}
    for kind in dict.fromkeys(map(type, parts)):
        ours = next(each for each in kind.__mro__ if registry.is_built_in(each))
        digests[f"csbench's {ours.__name__}"] = csbench_digest(ours.__module__)
    return digests


def _metrics(
    references: Sequence[Reference],
) -> tuple[list[tuple[list[str], Metric]], list[MetricRecord]]:
    metrics = []
    records: dict[str, MetricRecord] = {}
    for reference, table in ((r, point) for r in references for point in r.points(_METRIC_KEYS)):
        label, is_higher, stated_worst = (table.pop(key, None) for key in _METRIC_KEYS)
        if not isinstance(is_higher, bool | None):
            raise InputError(f"higher_is_better must be true or false, not {is_higher!r}.")
        if stated_worst is not None:
            stated_worst = real_number("worst", stated_worst, "a finite number", math.isfinite)
        name = _metric_name(str(label or reference.name), table, reference)
        metric = reference.build(table)
        key = str(Fingerprint(metric, _built_in_code([metric]), by_value=True))
        outcomes = metric.outcomes(name)
        for column, higher_is_better, worst in outcomes:
            if column in COLUMNS or column in records or column.startswith("guess_"):
                raise InputError(
                    f"The results already have a column {column!r}. Give the metric a label."
                )
            higher_is_better = higher_is_better if is_higher is None else is_higher
            worst = worst if stated_worst is None else stated_worst
            records[column] = MetricRecord(column, key, higher_is_better, worst)
        metrics.append(([outcome.name for outcome in outcomes], metric))
    return metrics, list(records.values())


def _metric_name(label: str, point: dict[str, Any], reference: Reference) -> str:
    """With the parameters that its sweep varies."""
    sweep = list(reference.points(_METRIC_KEYS))
    varied = [key for key in point if any(each[key] is not sweep[0][key] for each in sweep)]
    shown = ", ".join(f"{key}={plain(point[key])}" for key in varied)
    return f"{label}({shown})" if shown else label


def _assumption(table: dict[str, Any], settings: Sequence[Setting]) -> Assumption:
    if reference := table.get("prior"):
        table = table | {"prior": reference.build(reference.table)}
    assumption = Assumption.of(table)
    for setting in settings:  # so that what cannot be assumed is refused now
        assumption.told_noise_var(setting.cells[0].noise_var)
        if (prior := assumption.told_prior(setting.model.prior)) is not None:
            for n, m in {cell[:2] for cell in setting.cells}:
                prior.at(n, m).entries_per_block(n)
    return assumption


def _planned(setting: Setting, metrics: Sequence[Metric]) -> PlannedSetting:
    model, first = setting.model, setting.cells[0]
    largest = max(setting.cells, key=lambda cell: cell.n * cell.m)
    repeats = model.matrix.repeats(first, model.prior_at(first))
    traits = Traits(
        key=model.key,
        is_timed=model.matrix.is_timed,
        matrix_repeats=repeats,
        matrix_recurs=repeats or model.is_fixed,
        signal_can_recur=model.signal.can_recur,
        signal_recurs=model.signal.recurs(first),
        kinds=tuple(type(part).__name__ for part in model.parts),
    )
    size = model.matrix.memory(largest, model.prior_at(largest))
    return PlannedSetting(
        _record(setting, metrics),
        traits,
        model.by_matrix(setting.cells),
        setting.place,
        largest,
        size,
    )


def _record(setting: Setting, metrics: Sequence[Metric]) -> SettingRecord:
    model, cells = setting.model, setting.cells
    by_cell = predictions.cell_records(
        model, cells, None if setting.prior_is_fitted else model.prior
    )
    for cell, record in zip(cells, by_cell, strict=True):
        record.snr_db = setting.snr_db.get(cell)
    choices = [model.matrix.choices(cell, model.prior_at(cell)) for cell in cells[:_MOST_CHOICES]]
    if any(choices) and len(cells) > _MOST_CHOICES:
        choices.append("and so on")
    notes = predictions.model_notes(model, cells[0], setting.prior_is_fitted)
    return SettingRecord(
        instances=model.key,
        model=dict(model.description),
        cells=list(cells),
        why_no_bound=predictions.why_model_has_no_bound(model, cells[0]),
        label=setting.label,
        names=setting.names,
        prior_is_fitted=setting.prior_is_fitted,
        choices=list(filter(None, choices)),
        by_cell=by_cell,
        oracles_are_told=model.oracles_are_told,
        notes=[*notes, *(note for metric in metrics for note in metric.notes)],
        bound_status=predictions.bound_status_of(predictions.system_of(model, cells[0])),
        fixes_n=any(part.length for part in model.parts),
        users_code=dict(model.users_code),
    )
