"""The parameters that an experiment sweeps, and which settings differ in only one of them."""

import numbers
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from csbench.errors import InputError, real_number, unknown
from csbench.scores.table import bare

_PARTS = ("signal", "prior", "matrix", "channel")
_MOST_SIDE_BY_SIDE = 4


def shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


class Sweep:
    def __init__(self, results: pd.DataFrame) -> None:
        settings = bare(results).drop_duplicates("setting").set_index("setting")
        self.values = settings[[name for name in results.attrs.get("axes", ()) if name in settings]]
        """By setting, each swept parameter. It is missing where a setting lacks it."""
        self._varying = [name for name in self.values if self.values[name].nunique() > 1]
        names = settings.filter(_PARTS).astype(str).map(lambda label: label.partition("(")[0])
        self._part_names = names.loc[:, names.nunique() > 1]

    def is_numeric(self, name: str) -> bool:
        values = self.values[name].dropna().infer_objects()
        return is_numeric_dtype(values) and not is_bool_dtype(values)

    @cached_property
    def axes(self) -> list[str]:
        """The parameters that are all that differs between some settings."""
        return [name for name in self._varying if self.lines([name]).duplicated().any()]

    @cached_property
    def numeric_axes(self) -> list[str]:
        return [name for name in self.axes if self.is_numeric(name)]

    @cached_property
    def is_grid(self) -> bool:
        """Whether the settings are one model, and differ only in swept parameters that all have."""
        is_whole = bool(self._varying) and self.values[self._varying].notna().all(axis=None)
        return is_whole and self.lines(self._varying).nunique() == 1

    @cached_property
    def side_by_side(self) -> str | None:
        """A parameter of text with so few values that one figure can show them all."""
        for name in self.axes:
            values = self.values[name]
            is_few = values.nunique() <= _MOST_SIDE_BY_SIDE
            if is_few and not values.hasnans and not self.is_numeric(name):
                return name
        return None

    def lines(self, along: Collection[str]) -> pd.Series:
        """For each setting that has these parameters, in words, all else that sets it apart."""
        values, others = self.values, [name for name in self._varying if name not in along]
        values = values.dropna(subset=list(along))
        parts = self._part_names.loc[values.index]
        parts = parts.loc[:, parts.nunique() > 1]
        words = pd.Series("", values.index, object)
        for setting in values.index:
            stated = values.loc[setting, others].dropna().items()
            parameters = [f"{name}={shown(value)}" for name, value in stated]
            words[setting] = ", ".join([*parts.loc[setting], *parameters])
        # Settings can also differ in what is no column, such as a list of weights.
        twin = values.groupby([words, *along], sort=False).cumcount()
        if twin.any():
            words = (words + ", model " + (twin + 1).astype(str)).str.removeprefix(", ")
        return words

    def setting_at(self, picks: Mapping[str, Any]) -> str:
        """The first setting with these values. A number picks the nearest that was run."""
        values = self.values
        for name, wanted in picks.items():
            own = values[name].dropna()
            if own.empty:
                raise InputError(f"No setting has all of {', '.join(picks)}.")
            if self.is_numeric(name):
                distance = np.abs(own - real_number(name, wanted, "a number", lambda _: True))
                matches = distance == distance.min()
            else:
                matches = own.map(lambda value, wanted=wanted: _is_typed_as(value, wanted))
                if not matches.any():
                    raise unknown(name, wanted, set(own.map(shown)))
            values = values.loc[own.index[matches]]
        return values.index[0]


def _is_typed_as(value: Any, typed: Any) -> bool:
    """The command line gives text, such as "true", where Python gives the value itself."""
    if isinstance(value, numbers.Real | np.bool_):
        return value == typed or shown(value).lower() == str(typed).lower()
    return value == shown(typed)
