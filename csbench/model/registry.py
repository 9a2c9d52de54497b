"""Parts by name. A built-in one is registered as a user's is."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from csbench.errors import InputError, unknown
from csbench.text import plain_name

PLURALS = {
    "prior": "priors",
    "signal": "signals",
    "matrix": "matrices",
    "channel": "channels",
    "metric": "metrics",
}
Target = TypeVar("Target")

_built_in: dict[str, dict[str, Any]] = {kind: {} for kind in PLURALS}
_users: dict[str, dict[str, Any]] = {kind: {} for kind in PLURALS}


def register_part(name: str, *, kind: str | None = None) -> Callable[[Target], Target]:
    """Give a class of part a name. A function also needs its `kind`, such as "matrix"."""

    def decorate(target: Any) -> Any:
        own_kind = kind or getattr(target, "kind", None)
        if own_kind is None:
            raise InputError(f'Say what {name} is, as in register("{name}", kind="matrix").')
        if own_kind not in PLURALS:
            raise unknown("kind of part", own_kind, PLURALS)
        if isinstance(target, type):
            target.name = name  # type: ignore[attr-defined]
        (_built_in if is_built_in(target) else _users)[own_kind][plain_name(name)] = target
        return target

    return decorate


def is_built_in(target: Any) -> bool:
    """Of a class, an instance or a function."""
    return str(getattr(target, "__module__", "")).startswith("csbench.")


@cache
def built_in(kind: str) -> dict[str, Any]:
    """Every module in the kind's package is imported, so a new one needs no entry anywhere."""
    package = importlib.import_module(f"{__package__}.{PLURALS[kind]}")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(_built_in[kind].items()))


def registered(kind: str) -> dict[str, Any]:
    """The user's own, in this process."""
    return _users[kind]
