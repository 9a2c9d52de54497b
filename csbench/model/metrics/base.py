"""A number that is measured of each estimate, off the clock."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from csbench.errors import InputError
from csbench.finite import real_array
from csbench.model.estimate import Estimate
from csbench.model.function_part import FunctionPart
from csbench.model.instance import Instance
from csbench.model.part import Part


class Outcome(NamedTuple):
    """A column of the results."""

    name: str
    higher_is_better: bool = False
    worst: float | None = None
    """For a share, the end of its range that a failure scores."""


class Metric(Part):
    """A subclass needs only `measure`."""

    kind = "metric"
    leading_arguments = 2
    higher_is_better = False

    def measure(self, estimate: Estimate, instance: Instance) -> Any:
        """One number for each of its `outcomes`."""
        raise InputError(f"The {self.name} metric needs a method measure(estimate, instance).")

    @classmethod
    def of_function(cls, function: Callable[..., Any], parameters: Mapping[str, Any]) -> "Metric":
        return FunctionMetric(function, parameters)

    def outcomes(self, name: str) -> Sequence[Outcome]:
        """Its columns, if the experiment calls it `name`."""
        return [Outcome(name, self.higher_is_better)]

    def values(self, estimate: Estimate, instance: Instance) -> list[float]:
        values = real_array(f"The {self.name} metric's answer", self.measure(estimate, instance))
        if values.size != (count := len(self.outcomes(self.name))):
            wanted = "one number" if count == 1 else f"{count} numbers"
            raise InputError(f"The {self.name} metric must return {wanted}, not {values.size}.")
        return values.astype(float).ravel().tolist()


class FunctionMetric(FunctionPart, Metric):
    def measure(self, estimate: Estimate, instance: Instance) -> Any:
        return self.function(estimate, instance, **self.given)
