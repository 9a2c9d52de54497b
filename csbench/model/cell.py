"""One point of an experiment's grid."""

from typing import NamedTuple


class Cell(NamedTuple):
    """The noise variance is None only for measurements from a file, if their owner did not say."""

    n: int
    m: int
    noise_var: float | None
