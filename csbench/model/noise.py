"""The three ways to state a noise level."""

import math
from typing import Any

from csbench.errors import non_negative, real_number

NOISE_KEYS = ("gamma_db", "snr_db", "noise_var")


def _checked_decibels(name: str, value: Any) -> float:
    return real_number(name, value, "a number of dB from -300 to 300", lambda db: abs(db) <= 300)


def from_decibels(name: str, decibels: Any, scale: float = 1.0) -> float:
    """`scale * 10^(decibels / 10)`, rounded so that -30 dB is 0.001 on every machine."""
    decibels = _checked_decibels(name, decibels)
    return float(f"{scale * 10 ** (decibels / 10):.13g}")


def noise_var_of(key: str, value: Any, measured_power: float) -> float:
    """The noise variance that one of `NOISE_KEYS` states. Infinitely many dB mean no noise.

    `measured_power` is the mean square of an entry of `A x`.
    """
    if key == "noise_var":
        return non_negative(key, value)
    if value == math.inf:
        return 0.0
    decibels = _checked_decibels(key, value)  # before its sign changes, for the message
    return from_decibels(key, -decibels, measured_power if key == "snr_db" else 1.0)
