"""A part that is one of the user's plain functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from csbench.model.part import Part
from csbench.model.tables import with_defaults


@dataclass(frozen=True, eq=False)
class FunctionPart(Part):
    function: Callable[..., Any]
    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        self._set(name=getattr(self.function, "__name__", "given"))

    @property
    def parameters(self) -> dict[str, Any]:
        return with_defaults(self.function, self.given, self.leading_arguments)
