"""What there is to choose from."""

import inspect
import tomllib
from collections.abc import Iterator
from importlib.metadata import entry_points

from rich.console import Console
from rich.table import Table
from rich.text import Text

from csbench.algorithms import registry
from csbench.model import catalog, tables
from csbench.model.registry import built_in
from csbench.runner.experiment_files import built_in_experiments


def _described(summary: str, parameters: list[str]) -> str:
    return summary + (f"\nParameters: {', '.join(parameters)}" if parameters else "")


def _algorithms() -> Iterator[tuple[str, str]]:
    for name in registry.names():
        if (algorithm := registry.registered(name)) is None:
            point, *_ = entry_points(group=registry.ENTRY_POINT_GROUP, name=name)
            yield name, f"An installed plug-in, {point.value}."
        elif algorithm.name != name:
            yield name, f"Another name for {algorithm.name}."
        else:
            absent = algorithm.requires and algorithm.required_version is None
            hint = f" Not installed: pip install {algorithm.requires}" if absent else ""
            yield name, _described(algorithm.summary + hint, list(algorithm.parameters))


def _kinds(what: str) -> Iterator[tuple[str, str]]:
    for name, kind in built_in(what).items():
        summary = (inspect.getdoc(kind) or "").split("\n")[0].replace("`", "")
        summary += f" Its bound is {kind.bound_status}." if what == "matrix" else ""
        yield name, _described(summary, list(tables.parameters_of(kind)))
    for name, point in catalog.shipped(what).items():
        yield name, f"An installed plug-in, {point.value}."


def _experiments() -> Iterator[tuple[str, str]]:
    for name, path in built_in_experiments().items():
        yield name, tomllib.loads(path.read_text(encoding="utf-8"))["description"]


def show_listing(console: Console) -> None:
    sections = {
        "Algorithms": _algorithms(),
        "Priors": _kinds("prior"),
        "Matrices": _kinds("matrix"),
        "Channels": _kinds("channel"),
        "Signals": _kinds("signal"),
        "Metrics": _kinds("metric"),
        "Experiments": _experiments(),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for title, entries in sections.items():
        table.add_row(Text(("\n" if table.row_count else "") + title, "bold"))
        for name, description in entries:
            table.add_row(Text(f"  {name}"), Text(description))
    console.print(table)
