"""The exceptions for input that csbench cannot use, and the checks that many layers share."""

import difflib
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause."""


class NotApplicable(InputError):
    """An algorithm cannot take this problem. A run records the solve as skipped, and why."""


class OverBudget(InputError):
    """An algorithm asked more of a lazy matrix than it allows. A run records a timeout."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, suggesting the nearest."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(
        f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(choices) or '(none)'}."
    )


def real_number(name: str, value: Any, wanted: str, accept: Callable[[float], bool]) -> float:
    """`value` as a finite float for which `accept` holds; `wanted` says so in words."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and accept(value)):
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    return real_number(name, value, "a number that is 0 or more", lambda number: number >= 0)


def positive(name: str, value: Any) -> float:
    return real_number(name, value, "a positive number", lambda number: number > 0)


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int within the limits."""
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    real_number(
        name, value, f"a whole number {limits}", lambda n: least <= n <= most and n % 1 == 0
    )
    return int(value)
