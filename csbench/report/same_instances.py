"""Refusing to compare two runs that did not solve the same problems."""

from typing import Any

import numpy as np
import pandas as pd

from csbench.errors import InputError
from csbench.runner.results import instances_differ
from csbench.scores.table import CELL, bare
from csbench.text import listed

INSTANCE = ["instances", *CELL[1:], "trial"]
_ROUNDING = 1e-6  # of y's power, from one machine to another


def require_same_instances(old: pd.DataFrame, new: pd.DataFrame) -> None:
    if cause := _changed_code(old, new) or _other_model(old, new) or _other_draws(old, new):
        raise InputError(f"The two runs are on different instances: {cause}.")


def _settings(results: pd.DataFrame) -> list[dict[str, Any]]:
    return list(results.attrs.get("settings", {}).values())


def _changed_code(old: pd.DataFrame, new: pd.DataFrame) -> str:
    """Even in one setting of several, whose solves would otherwise just seem to be missing."""
    lost = set(old["instances"].unique()) - set(new["instances"].unique())
    for before in (each for each in _settings(old) if each["instances"] in lost):
        for after in (each for each in _settings(new) if each["model"] == before["model"]):
            own, theirs = before["users_code"], after["users_code"]
            if kinds := [kind for kind in own | theirs if own.get(kind) != theirs.get(kind)]:
                parts = listed([f"{kind} {before['names'][kind]}" for kind in kinds])
                return f"the code of your own {parts} differs between them"
    return ""


def _other_model(old: pd.DataFrame, new: pd.DataFrame) -> str:
    if not set(old["instances"].unique()).isdisjoint(new["instances"].unique()):
        return ""
    models = ([each["model"] for each in _settings(run)] or [{}] for run in (old, new))
    return instances_differ(*models)


def _other_draws(old: pd.DataFrame, new: pd.DataFrame) -> str:
    if "y_power" not in old or "y_power" not in new:
        return ""
    before, after = (
        bare(run)[[*INSTANCE, "y_power"]].dropna(subset="y_power").drop_duplicates()
        for run in (old, new)
    )
    pairs = before.merge(after, on=INSTANCE)
    if np.allclose(pairs["y_power_x"], pairs["y_power_y"], rtol=_ROUNDING, atol=0):
        return ""
    return (
        "your own parts drew different instances from the same code and seed. "
        "A file that they read may have changed"
    )
