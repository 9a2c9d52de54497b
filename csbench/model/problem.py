"""What an algorithm is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.errors import InputError, NotApplicable, non_negative
from csbench.finite import finite_array, real_array
from csbench.kernels.arrays import Array, read_only
from csbench.linear.checks import for_one_problem
from csbench.model.checks import non_negative_array, vector
from csbench.model.likelihoods.base import Likelihood
from csbench.model.likelihoods.bins import Bins, checked_bins, quantized_fields
from csbench.model.likelihoods.linear_model import LinearModel
from csbench.model.priors.base import Prior, checked_prior


@dataclass(frozen=True, eq=False)
class Problem:
    """Estimate x from `y = A x + noise`. Arrays are read-only.

    A is an M x N array, a SciPy sparse matrix or a `LinearOperator`, of any scale. `support` (a
    mask) and `components` (each entry's index in the prior's mixture) are for oracles. So are
    `magnitudes`, which is `|x|` for a signal that follows no known prior, and `true_noise_var`, the
    mean square of `y - A x` for measurements whose `noise_var` may be wrong or missing.

    Unless the noise is Gaussian and only added, there is a `likelihood`. Then `analog_noise_var` is
    the channel's own noise level, `noise_var` is the mean square of `y - A x` (None if infinite),
    and `linear()` gives the best linear model. Quantised measurements also have `bins`, the lower
    and upper edge between which each one fell, and their `y` is that model already.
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
    likelihood: Likelihood | None = None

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
            if (mixture := checked["prior"].components) is None:
                raise InputError(f"The {self.prior.name} prior has no components.")
            count = len(mixture.weights)
            wanted = f"indices of the prior's {count} components"
            checked["components"] = _labels("components", self.components, n, why, count, wanted)
        if self.analog_noise_var is not None:
            checked["analog_noise_var"] = non_negative("analog_noise_var", self.analog_noise_var)
        analog_noise_var = checked.get("analog_noise_var")
        if self.likelihood is not None:
            checked["likelihood"] = self.likelihood.revised(checked["y"], analog_noise_var)
        if self.bins is not None:
            checked["bins"] = checked_bins(self.bins, m)
            linear = LinearModel(checked.get("noise_var"))
            checked["likelihood"] = Bins(checked["y"], linear, analog_noise_var, checked["bins"])
        if self.magnitudes is not None:
            magnitudes = non_negative_array("magnitudes", self.magnitudes)
            checked["magnitudes"] = read_only(vector("magnitudes", magnitudes, n, why).copy())
        if self.true_noise_var is not None:
            checked["true_noise_var"] = non_negative("true_noise_var", self.true_noise_var)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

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
        bins = checked_bins(np.column_stack(columns), m)
        return cls(A, **quantized_fields(bins, power, noise_var), prior=prior, **oracle)

    @classmethod
    def trusted(cls, **values: Any) -> "Problem":
        """A problem from parts already known to be right, which saves a pass over the matrix."""
        problem = object.__new__(cls)
        problem.__dict__.update(values)  # the class holds the defaults
        return problem

    def linear(self) -> "Problem":
        """The same problem as `y = A x + error`, with the error uncorrelated with `A x`.

        It raises `NotApplicable` if the channel has no such model.
        """
        if self.likelihood is None:
            return self
        model = self.likelihood.linear
        if model.why_none:
            raise NotApplicable(f"The channel has no linear model: {model.why_none}.")
        y = read_only((self.y - model.offset) / model.gain)
        fields = vars(self) | {"y": y, "noise_var": model.noise_var}
        return Problem.trusted(**fields | dict.fromkeys(("likelihood", "bins", "analog_noise_var")))

    @property
    def n(self) -> int:
        """The number of unknowns."""
        return self.A.shape[1]

    @property
    def m(self) -> int:
        """The number of measurements."""
        return self.A.shape[0]


def _labels(name: str, value: Any, n: int, why: str, count: int, wanted: str) -> Array:
    labels = vector(name, real_array(name, value), n, f"{why} and it must be {wanted}")
    if not np.isin(labels, np.arange(count)).all():
        raise InputError(f"{name} must be {wanted}.")
    return read_only(labels.astype(np.int64))
