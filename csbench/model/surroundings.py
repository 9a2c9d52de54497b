"""The values that a user's code takes from outside itself, as a key for what is cached of it.

In a notebook, a part is edited by running a cell that sets a global.
"""

from collections.abc import Hashable, Iterator
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from csbench.model.part import Part
from csbench.model.registry import is_built_in

_MOST_ENTRIES = 256


def surroundings(target: Any) -> Hashable:
    """Of a function, a class or an instance. Helpers in the same module are followed."""
    if is_built_in(target):
        return ()
    waiting, seen, values = list(_functions(target)), set(), []
    while waiting:
        if (function := waiting.pop()) in seen:
            continue
        seen.add(function)
        for name in _names(function.__code__):
            value = function.__globals__.get(name)
            values.append(_glimpse(value))
            if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
                waiting.append(value)
    return tuple(values)


def _functions(target: Any) -> Iterator[FunctionType]:
    if isinstance(target, FunctionType):
        yield target
        return
    kind = target if isinstance(target, type) else type(target)
    for owner in kind.__mro__ if issubclass(kind, Part) else ():
        members = () if is_built_in(owner) else vars(owner).values()
        functions = (getattr(member, "fget", member) for member in members)
        yield from (
            each for each in functions if isinstance(each, FunctionType) and not is_built_in(each)
        )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _glimpse(value: Any, depth: int = 2) -> Hashable:
    """A data set is too large to read at every look-up."""
    if isinstance(value, np.ndarray):
        return id(value), value.flat[:: 1 + value.size // _MOST_ENTRIES].tobytes()
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        first = islice(items, _MOST_ENTRIES if depth else 0)
        return len(value), *(_glimpse(item, depth - 1) for item in first)
    return hashable(value)


def hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, value.tobytes()
    if isinstance(value, dict):
        return hashable(list(value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value
