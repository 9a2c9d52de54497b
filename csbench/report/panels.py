"""Which settings are drawn together, and against what theory."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from csbench.model.matrices.iid import GaussianMatrix
from csbench.model.priors.base import Prior
from csbench.runner.older_formats import built_in_system
from csbench.theory.system import System

_MOST_SERIES = 8


class Panels:
    """Settings with one bound share a panel, unless that would crowd it."""

    def __init__(self, cells: pd.DataFrame, settings: dict[str, dict[str, Any]]) -> None:
        self.theory: dict[str, tuple[System, bool]] = {}
        """By panel: the system whose curves are drawn, and whether its prior is only fitted."""
        self.panel_of = {label: label for label in cells["setting"].unique()}
        sharing = defaultdict(list)
        for label in self.panel_of:
            setting = settings.get(label)
            if setting and (system := _system(setting)):
                self.theory[label] = system, setting["prior_is_fitted"]
                is_bound = not (setting["prior_is_fitted"] or setting["why_cells_have_no_bound"])
                if system.is_iid_with_gaussian_noise and is_bound:
                    sharing[replace(system, matrix=GaussianMatrix())].append(label)

        series = cells["algorithm"]
        for system, labels in sharing.items():
            if len(labels) > 1 and len(labels) * series.nunique() <= _MOST_SERIES:
                self.panel_of |= dict.fromkeys(labels, title := " and ".join(labels))
                self.theory[title] = system, False
                own = cells["algorithm"] + ", " + cells["setting"]
                series = series.mask(cells["setting"].isin(labels), own)
        self.cells = cells.assign(panel=cells["setting"].map(self.panel_of), algorithm=series)

        (system, labels), *_ = [*sharing.items(), (None, [])]
        is_whole = system is not None and len(labels) == len(self.panel_of)
        self.prior_of_regions: Prior | None = system.prior if system and is_whole else None


def _system(setting: dict[str, Any]) -> System | None:
    if setting["why_no_bound"] and not setting["prior_is_fitted"]:
        return None
    if (system := built_in_system(setting["model"], setting["users_code"])) is None:
        return None
    if not system.channel.bound_is_quick:
        return None  # its bound takes seconds for each noise level, so the stored ones are drawn
    # A borrowed line is drawn under its owner's name, so it is true in every cell.
    if setting["why_cells_have_no_bound"] and not system.matrix.borrows_bound:
        return None
    return system
