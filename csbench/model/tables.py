"""Tables of parameters as users type them: their keys, their sweeps, and what takes them."""

import inspect
import itertools
import math
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from csbench.errors import InputError, real_number, unknown
from csbench.text import plain_name

MAX_POINTS = 1_000_000
_RANGE_KEYS = {"start", "stop", "step"}
_SEQUENCE_TYPES = re.compile(r"sequence|list|tuple|array", re.IGNORECASE)
_class_signature = lru_cache(maxsize=256)(inspect.signature)


def plain_key(key: object) -> str:
    return plain_name(key).replace("-", "_")


def plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table with its keys as Python spells them, however they were typed."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_key(key) in plain:
            raise InputError(f"The key {plain_key(key)!r} is given twice.")
        plain[plain_key(key)] = value
    return plain


def parse(text: str) -> Any:
    """As typed on a command line: a TOML table, with or without braces, or a name."""
    if "=" not in text:
        return text
    inside = text.strip().removeprefix("{").removesuffix("}")
    try:
        return tomllib.loads(f"table = {{{inside}}}")["table"]
    except (tomllib.TOMLDecodeError, RecursionError):
        raise InputError(
            f"{text!r} is not a TOML table. Write it as in an experiment file, such as "
            """'{ name = "block-bernoulli-gaussian", sparsity = 0.1, block_length = 4 }'."""
        ) from None


def listed(name: str, value: Any) -> list[Any]:
    """The items of a list, the one value that is not a list, or nothing for None."""
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        if not value:
            raise InputError(f"{name} is an empty list.")
        return list(value)
    return [] if value is None else [value]


def is_swept(value: Any) -> bool:
    """Whether it is a list, or a range: a table with an inclusive start, stop and step."""
    is_range = isinstance(value, Mapping) and set(map(plain_key, value)) == _RANGE_KEYS
    return is_range or isinstance(value, list | range)


def values_of(name: str, value: Any) -> list[Any]:
    """Those of a list or a range, or else the one value."""
    if not is_swept(value):
        values = [value]
    elif isinstance(value, Mapping):
        values = _steps(**plain_keys(value))
    else:
        values = listed(name, value[: MAX_POINTS + 1])
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def numbers_of(name: str, value: Any) -> list[Any]:
    """The same for a key that takes only numbers, so that any sequence is a sweep."""
    if isinstance(value, Mapping):
        value = arguments_for(_steps, f"the range of {name}", value)
    elif isinstance(value, np.ndarray | tuple):
        value = value.tolist() if isinstance(value, np.ndarray) else list(value)
    return [] if value is None else values_of(name, value)


def points(table: Mapping[str, Any], most: int, what: object) -> Iterator[dict[str, Any]]:
    """A table for each combination of the values of its lists and ranges."""
    axes = [values_of(name, value) for name, value in table.items()]
    if math.prod(map(len, axes)) > most:
        raise InputError(f"A sweep may have at most {most:,} points: {what!r}.")
    return (dict(zip(table, values, strict=True)) for values in itertools.product(*axes))


def _steps(start: float, stop: float, step: float) -> list[float]:
    for name, value in (("start", start), ("stop", stop), ("step", step)):
        real_number(name, value, "a number", math.isfinite)
    steps = (stop - start) / step + 1e-9 if step else -1
    if not 0 <= steps < MAX_POINTS:
        raise InputError(
            f"Steps of {step} do not lead from {start} to {stop} within {MAX_POINTS:,} values."
        )
    values = [start + index * step for index in range(int(steps) + 1)]
    return [value if isinstance(value, int) else float(f"{value:.13g}") for value in values]


def parameters_of(target: Callable[..., Any], leading: int = 0) -> dict[str, inspect.Parameter]:
    """A class's or a function's, after the `leading` ones that csbench passes itself."""
    signature = _class_signature(target) if isinstance(target, type) else inspect.signature(target)
    return dict(list(signature.parameters.items())[leading:])


def with_defaults(
    function: Callable[..., Any], given: Mapping[str, Any], leading: int
) -> dict[str, Any]:
    known = parameters_of(function, leading).items()
    return {name: each.default for name, each in known if each.default is not each.empty} | {
        **given
    }


def takes_a_sequence(parameter: inspect.Parameter) -> bool:
    """Going by its default or its annotation. A list is then one value, and not a sweep."""
    if isinstance(parameter.default, list | tuple | np.ndarray):
        return True
    return bool(_SEQUENCE_TYPES.search(str(parameter.annotation)))


def spelt_as(names: Collection[str], table: Mapping[str, Any]) -> dict[str, Any]:
    """The table, with each key that is one of `names` but for its case spelt as that one."""
    spellings = {plain_key(name): name for name in names}
    spelt: dict[str, Any] = {}
    for key, value in table.items():
        name = key if key in names else spellings.get(plain_key(key), key)
        if name in spelt:
            raise InputError(f"The key {name!r} is given twice.")
        spelt[name] = value
    return spelt


def arguments_for(
    target: Callable[..., Any], what: str, table: Mapping[str, Any], leading: int = 0
) -> dict[str, Any]:
    """The table as `target` takes it, or an error that names the wrong or missing key."""
    known = parameters_of(target, leading)
    arguments = spelt_as(known, table)
    variable = inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in known.values()):
        for key in arguments.keys() - known.keys():
            raise unknown(f"key in {what}:", key, known)
    for name, parameter in known.items():
        is_required = parameter.default is parameter.empty and parameter.kind not in variable
        if is_required and name not in arguments:
            raise InputError(f"{what[0].upper()}{what[1:]} needs {name!r}.")
    return arguments


def in_words(description: Mapping[str, Any]) -> str:
    """A part's description, for reading."""
    shown = (f"{k} = {v}" for k, v in description.items() if k != "name" and v is not None)
    parameters = ", ".join(shown)
    return description.get("name", "given") + (f" ({parameters})" if parameters else "")
