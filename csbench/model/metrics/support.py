"""How well an estimate finds which entries are active."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.estimate import Estimate
from csbench.model.instance import Instance
from csbench.model.metrics.base import Metric, Outcome
from csbench.model.registry import register_part

_ROUNDING = 1e-6  # of the largest entry


@register_part("support")
@dataclass(frozen=True)
class Support(Metric):
    """The shares of misses and of false alarms, and whether the support is exact."""

    @property
    def notes(self) -> Sequence[str]:
        return [
            "An entry is taken for active if the algorithm gives it a probability over 1/2. For an "
            "algorithm that gives none, it is if its estimate is not zero."
        ]

    def outcomes(self, name: str) -> Sequence[Outcome]:
        return [
            Outcome("missed", worst=1),
            Outcome("false_alarms", worst=1),
            Outcome("exact_support", higher_is_better=True, worst=0),
        ]

    def measure(self, estimate: Estimate, instance: Instance) -> tuple[float, float, bool]:
        found, active = found_support(estimate), instance.support
        missed, false_alarms = (active & ~found).sum(), (found & ~active).sum()
        return (
            missed / max(active.sum(), 1),
            false_alarms / max((~active).sum(), 1),
            missed + false_alarms == 0,
        )


def found_support(estimate: Estimate) -> Array:
    if estimate.support is not None:
        return estimate.support > 0.5
    sizes = np.abs(estimate.x)
    return sizes > _ROUNDING * sizes.max()
