"""A folder of results: append-only JSON Lines, with a new file for each start of a run.

No file is ever written by two processes or opened for writing twice, so there is nothing to lock,
and an interruption can damage only the last line of a file.
"""

import os
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from csbench.errors import InputError
from csbench.runner.rows import FORMAT, Header, Row, upgraded

_RETRIED = ("error", "crash", "invalid")
_SYNC_SECONDS = 2.0
_CHUNK_BYTES = 1 << 24
_encoder, _decoder = msgspec.json.Encoder(), msgspec.json.Decoder(Row)

RowKey = tuple[str, str, int, int, float | None, int]  # solver, instances, n, m, noise_var, trial


def row_key(row: Row) -> RowKey:
    return row.solver, row.instances, row.n, row.m, row.noise_var, row.trial


class _Version(msgspec.Struct):
    format: int


class Store:
    def __init__(self, folder: "str | os.PathLike[str]") -> None:
        self.folder = Path(folder).expanduser()
        self._rows_folder = self.folder / "rows"

    def _files(self) -> list[Path]:
        return sorted(self._rows_folder.glob("[0-9]*-*.jsonl"))

    def headers(self) -> dict[Path, Header]:
        """Every start, oldest first. One that was cut off within its header is left out."""
        headers = {}
        for path in self._files():
            with path.open("rb") as file:
                line = file.readline()
            if not line.endswith(b"\n"):
                continue
            try:
                if (version := msgspec.json.decode(line, type=_Version).format) > FORMAT:
                    raise InputError(
                        f"{path} has results format {version}. Upgrade csbench to read it."
                    )
                headers[path] = msgspec.convert(upgraded(msgspec.json.decode(line)), Header)
            except (msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
                raise InputError(f"The first line of {path} is damaged: {error}.") from None
        return headers

    def rows(self, header: Header) -> dict[RowKey, Row]:
        """The rows that count for `header`. Of two rows for one solve, the later decides."""
        solvers = {entrant.key for entrant in header.algorithms}
        matrices = {setting.instances: setting.model["matrix"] for setting in header.settings}
        cells = {
            (setting.instances, *cell) for setting in header.settings for cell in setting.cells
        }
        current = {}
        for path, theirs in self.headers().items():
            if matrices.keys().isdisjoint(setting.instances for setting in theirs.settings):
                continue
            if solvers.isdisjoint(entrant.key for entrant in theirs.algorithms):
                continue
            # Only a lazy matrix's budgets can differ between settings of the same instances.
            earlier = {setting.instances: setting.model["matrix"] for setting in theirs.settings}
            rebudgeted = {key for key in earlier if earlier[key] != matrices.get(key)}
            for row in _read_rows(path):
                key = row_key(row)
                if key[0] in solvers and key[1:5] in cells and row.trial < header.trials:
                    counts = _ends_alike_in(header.timeout, row)
                    if counts and row.instances in rebudgeted:
                        counts = _ends_alike_on(matrices[key[1]], earlier[key[1]], row)
                    if counts:
                        current[key] = row
                    elif key in current and current[key].status in _RETRIED:
                        del current[key]  # a failure that has since been retried
        return current

    def start(self, header: Header) -> "Appender":
        self._rows_folder.mkdir(parents=True, exist_ok=True)
        last = max((int(path.name.partition("-")[0]) for path in self._files()), default=0)
        return Appender(self._rows_folder / f"{last + 1:06}-{uuid.uuid4().hex[:8]}.jsonl", header)


def _ends_alike_in(timeout: float, row: Row) -> bool:
    """Under another timeout, a solve that came near it might have ended otherwise."""
    if row.seconds is None:
        return True
    return row.seconds >= timeout if row.status == "timeout" else row.seconds <= timeout


def _ends_alike_on(budgets: dict[str, Any], earlier: dict[str, Any], row: Row) -> bool:
    """The same for a lazy matrix's budgets. A timeout without a time used one up."""
    if row.status == "timeout" and row.seconds is None:
        return False
    products = row.products or 0
    most_gb = min(earlier["memory_gb"], 8e-9 * (products + 1) * (row.m + row.n))
    return products <= budgets["max_products"] and most_gb <= budgets["memory_gb"]


def _read_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        file.readline()
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            whole = chunk[: chunk.rfind(b"\n") + 1]
            try:
                yield from _decoder.decode_lines(whole)
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield from _salvage(path, whole)


def _salvage(path: Path, lines: bytes) -> Iterator[Row]:
    warnings.warn(f"{path} has damaged lines. The next run will redo those solves.", stacklevel=1)
    for line in lines.splitlines():
        try:
            yield _decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue


class Appender:
    """One start's file. A row survives the death of the process as soon as `append` returns."""

    def __init__(self, path: Path, header: Header) -> None:
        self._file, self._synced = path.open("xb", buffering=0), time.monotonic()
        self.append([header])

    def append(self, records: Sequence[Any]) -> None:
        unwritten = memoryview(_encoder.encode_lines(records))
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        if time.monotonic() > self._synced + _SYNC_SECONDS:  # against a power cut too
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
