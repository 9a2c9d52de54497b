"""A name for a Python value, functions included, that is the same in every process.

A pickle will not do: it holds file names and line numbers, which differ each time a notebook cell
runs, and it orders sets at random.
"""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import types
import warnings
from typing import Any

import numpy as np

from csbench.runner.identity.sources import is_local, local_sources

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


class Fingerprint:
    """It also collects what the values refer to without holding it.

    That is `modules`, whose files matter too, the `names` that their code looks up, and the
    `strings`, any of which may name a file.

    With `by_value`, what it uses of the user's own modules counts by its code and contents, and not
    by its name. So an edit elsewhere in those files changes nothing.
    """

    def __init__(self, *values: Any, by_value: bool = False) -> None:
        self._by_value = by_value
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.strings: set[str] = set()
        self._hash = hashlib.sha256()
        self._open: list[int] = []
        self.add(values)
        if by_value:
            self._add_what_modules_hold()

    def _add_what_modules_hold(self) -> None:
        """As in `helpers.kernel(...)`. A module that is not imported yet counts whole."""
        added: set[tuple[str, str]] = set()
        while pending := [
            (module, name)
            for module in sorted(filter(_is_users, self.modules))
            for name in sorted((self.names | self.strings) & vars(sys.modules[module]).keys())
            if (module, name) not in added and not name.startswith("__")
        ]:
            added.update(pending)
            self.add([vars(sys.modules[module])[name] for module, name in pending])
        late = local_sources(sorted(self.modules - sys.modules.keys()))
        self.add([late[name].contents for name in sorted(late) if name not in sys.modules])

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]

    def add(self, value: Any) -> None:
        self._hash.update(type(value).__qualname__.encode())
        if isinstance(value, _PLAIN):
            self._hash.update(value if isinstance(value, bytes) else repr(value).encode())
            if isinstance(value, str):
                self.strings.add(value)
        elif id(value) in self._open:  # it contains itself, as a recursive function does
            self.add(self._open.index(id(value)))
        else:
            self._open.append(id(value))
            for part in self._parts(value):
                self.add(part)
            self._open.pop()
        self._hash.update(b"\0")

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return value.items()
        if isinstance(value, set | frozenset):
            members = [Fingerprint(member, by_value=self._by_value) for member in value]
            for member in members:
                self.modules |= member.modules
                self.names |= member.names
                self.strings |= member.strings
            return sorted(map(str, members))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.shape, str(value.dtype), value.tobytes()
        if type(value).__module__ == "torch.storage":  # its pickle holds its address
            torch = sys.modules["torch"]
            with warnings.catch_warnings(action="ignore"):  # it deprecates what it pickles
                contents = torch.empty(0, dtype=torch.uint8).set_(value.untyped().cpu())
            return [contents.numpy(), str(getattr(value, "dtype", ""))]
        if isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, types.CodeType):
            self.names.update(value.co_names)
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if (module := importable_from(value)) and not (self._by_value and _is_users(module)):
            self.modules.add(module)
            self.names.update(value.__qualname__.split("."))
            return module, value.__qualname__
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        if isinstance(value, type):
            own = {key: item for key, item in vars(value).items() if key not in CLASS_BOOKKEEPING}
            if self._by_value:
                own = {key: item for key, item in own.items() if not _is_generated(key, item)}
            return value.__name__, value.__bases__, own
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        for wrapped in ("py_func", "__wrapped__"):  # compiled, cached and static functions
            if isinstance(inner := getattr(value, wrapped, None), types.FunctionType):
                # A decorator that is the user's own object may hold settings too.
                is_users = is_local(
                    getattr(sys.modules.get(type(value).__module__), "__file__", ".")
                )
                has_state = is_users and type(value).__module__ not in sys.stdlib_module_names
                return [inner, *([type(value), vars(value)] if has_state else [])]
        try:
            recipe = value.__reduce_ex__(4)
        except TypeError:
            return [repr(value)]
        return [list(part) if hasattr(part, "__next__") else part for part in recipe]

    def _function_parts(self, function: types.FunctionType) -> Any:
        used, codes = {}, [function.__code__]
        for code in codes:
            codes += [const for const in code.co_consts if isinstance(const, types.CodeType)]
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname == "IMPORT_NAME":
                    self.modules |= {name, *(f"{name}.{other}" for other in code.co_names)}
                elif (
                    instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
                    and name in function.__globals__
                ):
                    used[name] = function.__globals__[name]
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, defaults, vars(function), closure, used


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and module.partition(".")[0] != "csbench" and is_local(file)


def _is_generated(key: str, item: Any) -> bool:
    """Whether a class's attribute only follows from its place, its text or `dataclass`."""
    if not (key.startswith("__") and key.endswith("__")):
        return False
    code = getattr(inspect.unwrap(item), "__code__", None) if callable(item) else None
    return code is None or code.co_filename in ("<string>", dataclasses.__file__)


def importable_from(value: Any) -> str | None:
    """The module from which another process could import this function or class by its name."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)) or module == "__main__":
        return None
    found = functools.reduce(
        lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module)
    )
    return module if found is value else None
