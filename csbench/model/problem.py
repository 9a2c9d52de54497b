"""What an algorithm is given."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, non_negative
from csbench.finite import finite_array, real_array
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.bins import output_step
from csbench.linear.checks import for_one_problem
from csbench.model.checks import non_negative_array, vector
from csbench.model.priors.base import Prior, checked_prior


@dataclass(frozen=True, eq=False)
class Problem:
    """Estimate x from `y = A x + noise`. Arrays are read-only.

    A is an M x N array, a SciPy sparse matrix or a `LinearOperator`, of any scale. `support` (a
    mask) and `components` (each entry's index in the prior's mixture) are for oracles. So are
    `magnitudes`, which is `|x|` for a signal that follows no known prior, and `true_noise_var`, the
    mean square of `y - A x` for measurements whose `noise_var` may be wrong or missing.

    Quantised measurements also have `bins`, the lower and upper edge between which each one fell,
    and `analog_noise_var`, the noise before the quantiser. `y` and `noise_var` are then their best
    linear model, so that any algorithm can take them.
    """

    A: Any
    y: Array
    noise_var: float | None = None
    prior: Prior | None = None
    support: Array | None = None
    components: Array | None = None
    bins: Array | None = None
    analog_noise_var: float | None = None
    magnitudes: Array | None = None
    true_noise_var: float | None = None

    def __post_init__(self) -> None:
        A = for_one_problem(self.A)
        m, n = A.shape
        why = f"A is {m} x {n}"
        checked: dict[str, Any] = {
            "A": A,
            "y": read_only(vector("y", finite_array("y", self.y), m, why).copy()),
        }
        if self.noise_var is not None:
            checked["noise_var"] = non_negative("noise_var", np.asarray(self.noise_var).tolist())
        if self.prior is not None:
            checked["prior"] = checked_prior(self.prior).at(n, m)
            checked["prior"].entries_per_block(n)
        if self.support is not None:
            mask = _labels("support", self.support, n, why, 2, "a mask of True and False")
            checked["support"] = read_only(mask > 0)
        if self.components is not None:
            if self.prior is None:
                raise InputError("components are indices into the prior, so give the prior too.")
            count = len(self.prior.marginal.weights)
            wanted = f"indices of the prior's {count} components"
            checked["components"] = _labels("components", self.components, n, why, count, wanted)
        if self.bins is not None:
            checked["bins"] = _checked_bins(self.bins, m)
        if self.analog_noise_var is not None:
            checked["analog_noise_var"] = non_negative("analog_noise_var", self.analog_noise_var)
        if self.magnitudes is not None:
            magnitudes = non_negative_array("magnitudes", self.magnitudes)
            checked["magnitudes"] = read_only(vector("magnitudes", magnitudes, n, why).copy())
        if self.true_noise_var is not None:
            checked["true_noise_var"] = non_negative("true_noise_var", self.true_noise_var)
        self.__dict__.update(checked)

    @classmethod
    def quantized(
        cls, A: Any, lower: Any, upper: Any, *, noise_var: float, prior: Prior, **oracle: Any
    ) -> "Problem":
        """The problem in which all that is known is `lower <= A x + noise < upper`."""
        A, noise_var = for_one_problem(A), non_negative("noise_var", noise_var)
        m, n = A.shape
        edges = (("lower", lower), ("upper", upper))
        columns = [vector(k, real_array(k, v), m, f"A is {m} x {n}") for k, v in edges]
        signals = (checked_prior(prior).sample(n, np.random.default_rng(k)) for k in range(16))
        power = float(np.mean([np.mean(np.square(A @ x)) for x in signals]))
        bins = _checked_bins(np.column_stack(columns), m)
        return cls(A, **quantized_fields(bins, power, noise_var), prior=prior, **oracle)

    @classmethod
    def trusted(cls, **values: Any) -> "Problem":
        """A problem from parts already known to be right, which saves a pass over the matrix."""
        problem = object.__new__(cls)
        problem.__dict__.update(values)  # the class holds the defaults
        return problem

    @property
    def n(self) -> int:
        """The number of unknowns."""
        return self.A.shape[1]

    @property
    def m(self) -> int:
        """The number of measurements."""
        return self.A.shape[0]


def quantized_fields(bins: Array, signal_power: float, noise_var: float) -> dict[str, Any]:
    """A problem's fields for these bins. `signal_power` is the mean square of `A x`.

    Each bin's centroid is scaled up until its error is uncorrelated with `A x` (Bussgang's
    decomposition).
    """
    bins, centroids, total = read_only(bins), np.zeros(len(bins)), signal_power + noise_var
    gain = output_step(bins, read_only(centroids.copy()), math.sqrt(total) or 1.0, centroids)
    linear = {"y": read_only(centroids / gain), "noise_var": noise_var + total * (1 / gain - 1)}
    return linear | {"bins": bins, "analog_noise_var": noise_var}


def _checked_bins(value: Any, m: int) -> Array:
    bins = real_array("bins", value).astype(float, order="C")
    if bins.shape != (m, 2):
        raise InputError(f"bins must have shape ({m}, 2), for two edges each, not {bins.shape}.")
    if (wrong := np.flatnonzero(~(bins[:, 0] < bins[:, 1]))).size:
        raise InputError(f"Bin {wrong[0]} is {bins[wrong[0]]}: its lower edge must be the smaller.")
    return read_only(bins)


def _labels(name: str, value: Any, n: int, why: str, count: int, wanted: str) -> Array:
    labels = vector(name, real_array(name, value), n, f"{why} and it must be {wanted}")
    if not np.isin(labels, np.arange(count)).all():
        raise InputError(f"{name} must be {wanted}.")
    return read_only(labels.astype(np.int64))
