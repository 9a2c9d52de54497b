"""The experiment and the plug-in that a new user starts from."""

from pathlib import Path

from csbench.errors import InputError

_FOLDER = Path(__file__).parents[1] / "template"
_FILES = ("experiment.toml", "my_solver.py")


def write_template(folder: Path) -> None:
    for name in _FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already, and is left as it is.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).write_bytes((_FOLDER / name).read_bytes())
