"""Users' text, made safe to show."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot command a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
