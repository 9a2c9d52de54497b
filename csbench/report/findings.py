"""What a comparison of two runs found."""

import math
from dataclasses import dataclass

COUNTS = ("missing", "failures", "collapses")
COSTS = {"time": "seconds", "products": "products"}
"""Each with its column."""


@dataclass(frozen=True)
class Change:
    """One finding. `size` is in dB for "mse", a ratio for a cost, and new minus old for a metric.

    For the other measures it counts solves.
    `verdict` is "worse", "better", or "unclear" for a change past the tolerance that may be chance.
    """

    algorithm: str
    measure: str
    scope: str
    verdict: str
    size: float
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Findings:
    changes: list[Change]
    paired_solves: int
    time_gates: bool
    notes: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [
            change
            for change in self.changes
            if change.verdict == "worse" and (self.time_gates or change.measure != "time")
        ]
