"""Users' text, made safe to show."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot command a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def listed(names: Sequence[str], most: int = 3) -> str:
    """As in "a, b and c", with a count in place of those past `most`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def plain_name(name: object) -> str:
    """A name as csbench spells it, however it was typed."""
    return str(name).strip().lower().replace("_", "-").replace(" ", "-")
