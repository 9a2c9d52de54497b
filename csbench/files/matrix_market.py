"""Matrix Market text, dense or sparse."""

from io import BytesIO
from typing import Any

from csbench.errors import InputError
from csbench.files.variables import Stored

BANNER = "%%MatrixMarket"


def parse(text: str) -> Any:
    from scipy import io

    data = text.encode() + b"\n"  # SciPy's parser can run past a last line that has no end
    rows, columns, entries, layout, field, _ = io.mminfo(BytesIO(data))
    if field == "complex":
        raise InputError("it is complex, and csbench handles real problems only")
    if entries > len(data) and layout == "coordinate":  # room for them would be allocated
        raise InputError(f"it declares {entries:,} entries, and holds fewer")

    def load() -> Any:
        _check_entries(text, layout, field)
        return io.mmread(BytesIO(data))

    return Stored((rows, columns), load).dense()


def _check_entries(text: str, layout: str, field: str) -> None:
    """SciPy ignores the rest of a line after what it expects, so it would read 1,5 as 1."""
    types: list[type] = [int, int] if layout == "coordinate" else []
    if field != "pattern":
        types.append(int if "integer" in field else float)
    numbered = enumerate(text.split("\n"), start=1)
    lines = ((number, line) for number, line in numbered if line.strip()[:1] not in ("", "%"))
    next(lines)  # the sizes
    for number, line in lines:
        try:
            for convert, cell in zip(types, line.partition("%")[0].split(), strict=True):
                convert(cell)
        except ValueError:
            raise InputError(
                f"line {number} has {line.strip()[:60]!r}, which is not one entry of the "
                f"'{layout} {field}' matrix that line 1 declares. Correct one of them"
            ) from None
