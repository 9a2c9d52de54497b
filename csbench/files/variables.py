"""Choosing one of a file's named variables, and loading it only if memory can hold it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from csbench.errors import InputError, unknown
from csbench.machine import require_memory

Shape = tuple[int, ...]
Fits = Callable[[Shape], bool]


class NoSuchArray(InputError):
    """A file holds nothing under the key."""


class Wanted(NamedTuple):
    """The array to read: the one named `key`, or with no key the one whose shape `fits`."""

    key: str | None
    fits: Fits


class Stored(NamedTuple):
    """An array of numbers, dense or sparse, that need not have been loaded yet."""

    shape: Shape
    load: Callable[[], Any]

    def dense(self) -> Any:
        from scipy import sparse

        require_memory(8 * math.prod(self.shape), f"An array of shape {self.shape}")
        array = self.load()
        return array.toarray() if sparse.issparse(array) else array


Variables = dict[str, Stored | None]  # None for text, tables and all else that is not numbers


def read_wanted(variables: Variables, wanted: Wanted) -> Any:
    if wanted.key is None:
        name = _that_fits(variables, wanted.fits)
    else:
        name = _named(variables, wanted.key)
    if (stored := variables[name]) is not None:
        return stored.dense()
    fields = [other for other in variables if other.startswith(f"{name}.") and variables[other]]
    advice = f'. Name one of its fields, as in key = "{fields[0]}"' if fields else ""
    raise InputError(f"{name} is not an array of numbers{advice}")


def _named(variables: Variables, key: str) -> str:
    if key in variables:
        return key
    alike = [name for name in variables if name.lower() == key.lower()]
    if len(alike) != 1:
        raise NoSuchArray(*unknown("key", key, variables).args)
    return alike[0]


def _that_fits(variables: Variables, fits: Fits) -> str:
    shapes = {name: stored.shape for name, stored in variables.items() if stored is not None}
    if not shapes:
        raise InputError("it holds no array of numbers")
    candidates = {name: shape for name, shape in shapes.items() if fits(shape)} or shapes
    if len(candidates) > 1:
        raise InputError(f"it holds {_listed(candidates)}; say which array with `key`")
    return next(iter(candidates))


def _listed(shapes: Mapping[str, Shape]) -> str:
    return ", ".join(
        f"{name} ({' x '.join(map(str, shape)) or 'a scalar'})" for name, shape in shapes.items()
    )
