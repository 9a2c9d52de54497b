"""Which columns of the results can be scored, and in which direction each is better."""

from dataclasses import dataclass

import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from csbench.errors import InputError, unknown
from csbench.model import registry
from csbench.model.metrics.base import Outcome
from csbench.runner.rows import COLUMNS

ERRORS = ("mse", "nmse")
_ALWAYS_MEASURED = ("nmse", "success")
_SCORABLE = (*ERRORS, "success", "seconds", "elapsed", "iterations", "products")
_ENDS = ("", "_low", "_high")
SCORE_COLUMNS = {
    *("rank", "gap_db", "gap_low_db", "gap_high_db", "median_gap_db", "within_3db", "seconds"),
    *("failures", "not_converged", "skipped", "cells", "trials", "solves", "estimates"),
    *("reference", "products", "stalls", "stalled", "stalled_low", "stalled_high", "recovered"),
    *("recovered_low", "recovered_high", "mse_db", "mse_low_db", "mse_high_db", "median_mse_db"),
    *("reference_db", "bp_mse_db", "may_stall", "unstalled_db"),
}
"""Names that the leaderboard and the table of cells keep for themselves."""


@dataclass(frozen=True)
class ScoredMetric:
    name: str
    higher_is_better: bool = False
    worst: float | None = None
    is_share: bool = False

    @property
    def is_error(self) -> bool:
        """Whether it is scored as the gap is: in dB of the mean, and no worse than guessing."""
        return self.name in ERRORS

    @property
    def is_in_db(self) -> bool:
        return self.is_error or self.name == "psnr"

    @property
    def sign(self) -> int:
        """What turns a value into a loss, of which less is better."""
        return -1 if self.higher_is_better else 1

    @property
    def columns(self) -> list[str]:
        """Those of its mean and its interval in a table of scores."""
        stem = f"metric_{self.name}" if self.name in SCORE_COLUMNS else self.name
        return [stem + end for end in _ENDS]

    @property
    def title(self) -> str:
        return f"{self.name} (dB)" if self.is_in_db else self.name


def extra_metrics(results: pd.DataFrame) -> list[ScoredMetric]:
    """Those that the experiment asked for."""
    names = [name for name in results.attrs.get("metrics", {}) if name not in _ALWAYS_MEASURED]
    return [metric_named(results, name) for name in names if name in results]


def chosen_metric(
    results: pd.DataFrame, name: str | None, higher_is_better: bool | None = None
) -> ScoredMetric | None:
    """What a user's options ask to score by. None is the gap."""
    if name is None or (name == "gap" and name not in results):
        if higher_is_better is not None:
            raise InputError("higher_is_better is for a metric. Name one with metric.")
        return None
    return metric_named(results, name, higher_is_better)


def metric_named(
    results: pd.DataFrame, name: str, higher_is_better: bool | None = None
) -> ScoredMetric:
    if name not in (choices := _scorable_columns(results)):
        raise unknown("metric", name, choices)
    if not isinstance(higher_is_better, bool | None):
        raise InputError(f"higher_is_better must be True or False, not {higher_is_better!r}.")
    if higher_is_better and name in ERRORS:
        raise InputError(f"{name} is an error, so higher cannot be better.")
    declared, values = _declared(results, name), results[name]
    if higher_is_better is None:
        higher_is_better = declared.higher_is_better
    if declared.worst in (0, 1) or is_bool_dtype(values):
        return ScoredMetric(name, higher_is_better, 0 if higher_is_better else 1, is_share=True)
    # A user's function that answers yes or no is stored as numbers.
    is_yes_or_no = name not in COLUMNS and values.count() and values.dropna().isin([0, 1]).all()
    return ScoredMetric(name, higher_is_better, declared.worst, bool(is_yes_or_no))


def _scorable_columns(results: pd.DataFrame) -> list[str]:
    others = {*COLUMNS, *results.attrs.get("axes", ())} - set(_SCORABLE)
    return [
        name
        for name, dtype in results.dtypes.items()
        if isinstance(name, str) and name not in others and not name.startswith("guess_")
        if is_numeric_dtype(dtype)
    ]


def _declared(results: pd.DataFrame, name: str) -> Outcome:
    """A table that has lost its `attrs` is still scored rightly by a built-in metric."""
    if stored := results.attrs.get("metrics", {}).get(name):
        return Outcome(name, stored["higher_is_better"], stored["worst"])
    known = [Outcome("success", higher_is_better=True, worst=0)]
    for built_in_name, metric in registry.built_in("metric").items():
        known += metric().outcomes(built_in_name)
    return next((outcome for outcome in known if outcome.name == name), Outcome(name))
