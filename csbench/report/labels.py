"""Users' labels, in a form that Vega can draw."""

import re
from collections.abc import Iterator
from typing import Any

# Vega keeps values as the keys of plain JavaScript objects, which already have these.
_INHERITED = {
    *("constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"),
    *("toLocaleString", "toString", "valueOf", "__proto__"),
    *("__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"),
}
_RESERVED = _INHERITED | {"if"}  # which its expressions read as a name even in quotes
_LINE_BREAKS = re.compile(r"[\r\n\t\u2028\u2029]+")
_NOT_IN_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def drawable(spec: dict[str, Any]) -> dict[str, Any]:
    """A definition with control characters spelt out. Labels that differed still differ."""
    taken = set(_texts(spec)) | _RESERVED
    replacements = {}
    for text in sorted(taken):
        safe = _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], _LINE_BREAKS.sub(" ", text))
        if safe != text or text in _RESERVED:
            while safe in taken:
                safe += " "  # which is not drawn
            taken.add(safe)
            replacements[text] = safe
    return _replaced(spec, replacements)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _replaced(value: Any, replacements: dict[str, str]) -> Any:
    if isinstance(value, str):
        return replacements.get(value, value)
    if isinstance(value, dict):
        return {key: _replaced(each, replacements) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, replacements) for each in value]
    return value
