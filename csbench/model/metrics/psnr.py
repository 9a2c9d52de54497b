"""The peak signal-to-noise ratio."""

import math
from dataclasses import dataclass

import numpy as np

from csbench.errors import positive
from csbench.model.estimate import Estimate
from csbench.model.instance import Instance
from csbench.model.metrics.base import Metric
from csbench.model.registry import register_part

_EXACT = 1e-30  # of the peak's square: under it, an error is rounding


@register_part("psnr")
@dataclass(frozen=True)
class Psnr(Metric):
    """10 log10(peak^2 / MSE). The peak is a picture's white, or else the signal's largest entry."""

    higher_is_better = True
    peak: float | None = None

    def __post_init__(self) -> None:
        if self.peak is not None:
            self._set(peak=positive("peak", self.peak))

    def measure(self, estimate: Estimate, instance: Instance) -> float:
        peak = self.peak or instance.peak or float(np.abs(instance.x).max()) or 1.0
        relative = float(np.mean(np.square((estimate.x - instance.x) / peak)))
        return -10 * math.log10(max(relative, _EXACT))
