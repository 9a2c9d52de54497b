"""Users' code by its place: "file.py:name" or "package.module:name"."""

import functools
import hashlib
import importlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from csbench.errors import InputError, unknown

_MODULES_OF_FILES = "_csbench_part_"


@dataclass(frozen=True)
class Location:
    source: Path | str
    """A file, or the name of a module."""
    attribute: str

    @classmethod
    def of(cls, text: str, folder: Path) -> "Location | None":
        """None if the text is only a name. A file is found from `folder`."""
        source, colon, attribute = (part.strip() for part in text.rpartition(":"))
        if text.endswith(".py"):
            raise InputError(f'Name the function in the file too, as in "{text}:solve".')
        if not colon:
            return None
        if not source.endswith(".py"):
            return cls(source, attribute)
        path = (folder / Path(source).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"There is no plug-in file {path}.")
        return cls(path, attribute)

    def load(self) -> Any:
        """This runs the user's code, in this process."""
        if isinstance(self.source, Path):
            return attribute_of(_module_of(self.source), self.attribute, self.source.name)
        return attribute_of(importlib.import_module(self.source), self.attribute, self.source)


def attribute_of(module: ModuleType, attribute: str, place: str) -> Any:
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        members = vars(module).items()
        own = (name for name, each in members if getattr(each, "__module__", 0) == module.__name__)
        raise unknown(f"function in {place}:", attribute, own) from None


def _module_of(path: Path) -> ModuleType:
    """Under a name of its own: a solver from the same file shares no variable with its parts."""
    source = path.read_bytes()
    name = _MODULES_OF_FILES + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.parent))  # for its neighbours
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
