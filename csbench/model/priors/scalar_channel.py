"""What theory and message passing need of one entry's distribution."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from csbench.kernels.arrays import Array

if TYPE_CHECKING:
    from csbench.model.priors.mixture import Mixture


@runtime_checkable
class ScalarChannel(Protocol):
    """A distribution of x, seen through `r = x + N(0, 1 / snr)`."""

    def __hash__(self) -> int: ...

    @property
    def mean(self) -> float: ...

    @property
    def variance(self) -> float: ...

    @property
    def power(self) -> float: ...

    @property
    def continuous_weight(self) -> float:
        """The share of entries not drawn from a point mass: the information dimension."""

    @property
    def squared_scales(self) -> tuple[float, float]:
        """Of its narrowest and widest features. The MMSE changes form between their inverses."""

    @property
    def as_mixture(self) -> "Mixture":
        """A Gaussian mixture that gives the same mean of any smooth function."""

    @property
    def given_component(self) -> "Mixture":
        """What a linear estimator faces when it is told each entry's component."""

    @property
    def exported(self) -> dict[str, Any]:
        """The numbers that describe it to a solver in another language."""

    def check_as_claim(self) -> None:
        """Refuse what cannot stand for a prior of independent entries."""

    def cdf(self, x: Array) -> Array: ...

    def mmse(self, snr: Array) -> Array: ...

    def mutual_information(self, snr: Array) -> Array: ...

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        """As `Prior.denoiser`, for independent entries."""

    def nonzero_probability(self, r: Array, snr: Array) -> Array:
        """The posterior's, from flat arrays."""
