"""The table of results that scoring takes, from a run or made by hand."""

import numpy as np
import pandas as pd

from csbench.errors import InputError

CELL = ["setting", "n", "rate", "noise_var"]
_NEEDED = [
    *("algorithm", "n", "rate", "noise_var", "trial", "status", "mse", "seconds", "mmse"),
    *("guess_mse", "gamma_db", "region", "told", "is_genie"),
]
_OPTIONAL = {
    "setting": "",
    "instances": "",
    "channel": "gaussian",
    "assume": "",
    "products": np.nan,
    "bp_mse": np.nan,
    "snr_db": np.nan,
    "genie_is_sound": True,
    "transition": np.nan,
    "transition_width": np.nan,
}
SCORED_COLUMNS = [*_NEEDED, *_OPTIONAL]


def bare(results: pd.DataFrame) -> pd.DataFrame:
    """Without its `attrs`, which pandas would copy at every step."""
    return pd.DataFrame(results, copy=False) if isinstance(results, pd.DataFrame) else results


def checked_results(results: pd.DataFrame) -> pd.DataFrame:
    """The results, with defaults for the columns that a table made by hand may leave out."""
    if not isinstance(results, pd.DataFrame):
        raise InputError("leaderboard takes the table that run or load returns.")
    if missing := [name for name in _NEEDED if name not in results]:
        raise InputError(f"The results lack columns that run and load give: {', '.join(missing)}.")
    if results.empty:
        raise InputError("There are no results to score yet.")
    if absent := {name: value for name, value in _OPTIONAL.items() if name not in results}:
        results = results.assign(**absent)
    for name in ("setting", "assume"):
        if results[name].hasnans:  # as after a trip through CSV
            results = results.assign(**{name: results[name].astype(object).fillna("")})
    if results.groupby("setting")["instances"].nunique().max() > 1:
        raise InputError("These results come from different instances, so they cannot be compared.")
    return results


def noise_level(table: pd.DataFrame) -> pd.Series:
    """In dB, as the experiment stated it. One SNR can be another variance at each rate."""
    return table["snr_db"].fillna(table["gamma_db"])
