"""The text that Octave's plain `save` writes: each variable under `# name:` and `# type:`."""

import re
from functools import partial

import numpy as np

from csbench.errors import InputError
from csbench.files.variables import Shape, Stored, Variables
from csbench.kernels.arrays import Array

_HEADING = re.compile(r"^# name: (.*)\n# type: (?:global )?(.*)\n", re.MULTILINE)
_SIZE = re.compile(r"# rows: (\d+)\n# columns: (\d+)\n")
_SCALAR = re.compile(r"(\w+ )?scalar|bool")
_ADVICE = "Save it with `save -v7`"


def wrote(text: str) -> bool:
    return _HEADING.search(text) is not None


def variables(text: str) -> Variables:
    """Scalars, full matrices and strings. Other types lay numbers out in ways of their own."""
    headings = list(_HEADING.finditer(text))
    if not headings:
        raise InputError(f"it is text with no variables. {_ADVICE}")
    ends = [heading.start() for heading in headings[1:]] + [len(text)]
    found: Variables = {}
    for heading, end in zip(headings, ends, strict=True):
        (name, kind), body = heading.groups(), text[heading.end() : end]
        line = text.count("\n", 0, heading.start()) + 1
        where = f"{name} on line {line}"
        if name in found:
            raise InputError(f"{where} is saved for the second time. {_ADVICE}")
        if kind in ("string", "sq_string"):
            found[name] = None
        elif _SCALAR.fullmatch(kind) and "complex" not in kind:
            found[name] = Stored((1, 1), partial(_load, body, (1, 1), where))
        elif kind in ("matrix", "float matrix", "bool matrix") and (size := _SIZE.match(body)):
            shape = int(size[1]), int(size[2])
            found[name] = Stored(shape, partial(_load, body, shape, where))
        else:
            raise InputError(
                f"{where} is of type {kind!r}, and Octave's text is read only for scalars and full "
                f"2-D matrices. {_ADVICE}"
            )
    return found


def _load(body: str, shape: Shape, where: str) -> Array:
    if 0 in shape:
        return np.zeros(shape)
    array = np.loadtxt(body.replace("NA", "NaN").splitlines(), ndmin=2)
    if array.shape != shape:
        raise InputError(f"{where} should have shape {shape}, but has {array.shape}. {_ADVICE}")
    return array
