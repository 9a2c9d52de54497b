"""Finding an experiment's file, or a built-in one."""

import os
from pathlib import Path
from typing import Any

from csbench.errors import InputError, unknown
from csbench.text import plain_name

BUILT_IN_FOLDER = Path(__file__).parents[1] / "experiments"


def built_in_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN_FOLDER.glob("*.toml"))}


def find_file(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected an Experiment, a file or a built-in name, not {source!r}.")
    path, built_in = Path(source).expanduser(), built_in_experiments()
    if path.is_file():
        return path
    if (name := plain_name(source)) in built_in:
        return built_in[name]
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name the experiment's TOML file.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no experiment file {source}.")
    raise unknown("experiment", str(source), built_in)
