"""What priors, signals, matrices, channels and metrics have in common."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np


class Part:
    """Subclasses are frozen dataclasses of their parameters."""

    kind: ClassVar[str]
    name: ClassVar[str]
    """What it is registered as, or else its class's name."""
    leading_arguments: ClassVar[int] = 0
    """How many arguments csbench passes to a function that stands for a part of this kind."""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    @classmethod
    def of_function(cls, function: Callable[..., Any], parameters: Mapping[str, Any]) -> "Part":
        """The part that a plain function stands for. By default, it is what that returns."""
        return function(**parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        if not dataclasses.is_dataclass(self):
            return {name: value for name, value in vars(self).items() if name[0] != "_"}
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def notes(self) -> Sequence[str]:
        """Sentences that a reader of the report must be told."""
        return ()

    @property
    def count(self) -> int | None:
        """For given data: how many members it has, which trials take in turn."""
        return None

    @property
    def length(self) -> int | None:
        """The only N that it can have, if there is one."""
        return None

    @property
    def what_was_read(self) -> str:
        """A sentence with the shape of its data, so that a misreading shows."""
        return ""

    @property
    def held_bytes(self) -> float:
        """The memory that its own data takes."""
        return 0

    def in_trial(self, trial: int) -> Self:
        return self

    def probe(self, rng: np.random.Generator) -> bytes:
        """A few numbers that change if drawing does, and are the same on every CPU."""
        return b""

    def _set(self, **checked: Any) -> None:
        """Replace fields by their checked values, in `__post_init__`."""
        for field, value in checked.items():
            object.__setattr__(self, field, value)
