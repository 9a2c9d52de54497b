"""The matrices, channels, signals and measurements that an experiment's keys describe."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.files import DataFile
from csbench.model import catalog
from csbench.runner.axes import listed, sweep

_KINDS = {"matrix": "matrix", "channel": "channel", "signals": "signal"}


@dataclass(frozen=True)
class Part:
    """Something from the catalog, a `DataFile` or None, and what the results call it."""

    value: Any
    label: str


def parts(key: str, given: Any, folder: Path) -> list[Part]:
    """One for each item of a list, and for each point of an item's sweep."""
    found = [part for item in listed(key, given) for part in _of_item(key, item, folder)]
    labels = [part.label for part in found]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"{key} lists {label} twice.")
    return found


def file_table(item: Any) -> dict[str, Any] | None:
    """The table for an item that names a file."""
    if isinstance(item, os.PathLike) or (isinstance(item, str) and Path(item).suffix):
        return {"file": item}
    table = catalog.plain_keys(item) if isinstance(item, Mapping) else {}
    return table if "file" in table else None


def _of_item(key: str, item: Any, folder: Path) -> Iterator[Part]:
    if isinstance(item, np.ndarray | list):
        raise InputError(f"Save the {key} with numpy.save, and give the file's name.")
    if key != "channel" and (table := file_table(item)) is not None:
        label = str(table["file"]) + (f":{table['key']}" if "key" in table else "")
        table["file"] = folder / Path(str(table["file"])).expanduser()
        yield Part(catalog.construct(DataFile, key, table), label)
    elif key not in _KINDS:
        raise InputError(f'Give {key} as a file, such as {{ file = "data.mat", key = "y" }}.')
    elif isinstance(item, Mapping):
        table = catalog.plain_keys(item)
        for point in sweep(table, table.get("name")):
            built = catalog.build(_KINDS[key], point)
            yield Part(built, catalog.label(built, [name for name in table if name != "name"]))
    else:
        built = catalog.build(_KINDS[key], item)
        yield Part(built, catalog.label(built, [] if isinstance(item, str) else _given(built)))


def _given(part: Any) -> list[str]:
    return [field.name for field in fields(part) if getattr(part, field.name) != field.default]
