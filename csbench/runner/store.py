"""A folder of results: append-only JSON Lines, with a new file for each start of a run.

No file is ever written by two processes or opened for writing twice, so there is nothing to lock,
and an interruption can damage only the last line of a file.
"""

import os
import re
import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from csbench.errors import InputError
from csbench.runner.outcomes import Outcomes
from csbench.runner.rows import FORMAT, Header, Input, InputKind, Machine, Row, upgraded

_FILE_NAME = re.compile(r"[0-9]{6,}-[0-9a-z]+\.jsonl")
_SYNC_SECONDS = 2.0
_CHUNK_BYTES = 1 << 22
_DAMAGED = Input(InputKind.UNKNOWABLE, "the record of what it read is damaged", "")
_encoder = msgspec.json.Encoder()


class _Version(msgspec.Struct):
    format: int


class _Reading(msgspec.Struct, gc=False):
    solver: str
    inputs: tuple[Input, ...] = ()


@dataclass(frozen=True)
class Start:
    """One start of a run: its file, and that file's first line."""

    path: Path
    header: Header

    @property
    def name(self) -> str:
        return self.path.stem

    def inputs(self) -> dict[str, set[Input]]:
        """By key, what each solver that has rows here read."""
        found: dict[str, set[Input]] = defaultdict(set)
        is_whole = True
        for readings, is_undamaged in _chunks(self.path, _Reading):
            is_whole = is_whole and is_undamaged
            for reading in readings:
                found[reading.solver].update(reading.inputs)
        # The functions of one file all name the log that one of them writes.
        shared = {
            each for read in found.values() for each in read if each.kind == InputKind.WRITTEN
        }
        if not is_whole:
            shared.add(_DAMAGED)
        return {key: read | shared for key, read in found.items()}

    def rows(self) -> Iterator[tuple[list[Row], dict[int, Machine]]]:
        """A few thousand at a time, with the machines that they refer to."""
        machines = {0: self.header.machine}
        for rows, is_undamaged in _chunks(self.path, Row):
            if not is_undamaged:
                message = f"{self.path} has damaged lines. The next run will redo those solves."
                warnings.warn(message, stacklevel=1)
            machines |= {row.machine: row.new_machine for row in rows if row.new_machine}
            yield rows, machines


class Store:
    def __init__(self, folder: "str | os.PathLike[str]") -> None:
        self.folder = Path(folder).expanduser()
        self._rows_folder = self.folder / "rows"

    def _files(self) -> list[Path]:
        found = self._rows_folder.glob("*.jsonl")
        return sorted(path for path in found if _FILE_NAME.fullmatch(path.name) and path.is_file())

    def starts(self) -> list[Start]:
        """Oldest first. One whose header is damaged or was cut off is left out."""
        headers = ((path, _read_header(path)) for path in self._files())
        return [Start(path, header) for path, header in headers if header is not None]

    def begin(self, header: Header) -> "Appender":
        self._rows_folder.mkdir(parents=True, exist_ok=True)
        last = max((int(path.name.partition("-")[0]) for path in self._files()), default=0)
        return Appender(self._rows_folder / f"{last + 1:06}-{uuid.uuid4().hex[:8]}.jsonl", header)


def _read_header(path: Path) -> Header | None:
    with path.open("rb") as file:
        line = file.readline()
    if not line.endswith(b"\n"):
        return None
    try:
        version = msgspec.json.decode(line, type=_Version).format
        if version <= FORMAT:
            return msgspec.convert(upgraded(msgspec.json.decode(line)), Header)
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        message = f"The first line of {path} is damaged. The next run will redo that file's solves."
        warnings.warn(message, stacklevel=1)
        return None
    raise InputError(f"{path} has results format {version}. Upgrade csbench to read it.")


def counted_solvers(header: Header, start: Start) -> set[str]:
    """The keys of the header's solvers whose rows in that start count for it."""
    present = {entrant.key for entrant in start.header.algorithms}
    return {
        entrant.key
        for entrant in header.algorithms
        if entrant.key in present
        and (start.header is header or entrant.reuses is None or start.name in entrant.reuses)
    }


def collect(header: Header, starts: Sequence[Start], outcomes: Outcomes) -> None:
    """Add the rows that count for `header`. Of two rows for one solve, the later decides."""
    matrices = {setting.instances: setting.model["matrix"] for setting in header.settings}
    cells = {(setting.instances, *cell) for setting in header.settings for cell in setting.cells}
    for start in starts:
        earlier = {setting.instances: setting.model["matrix"] for setting in start.header.settings}
        if matrices.keys().isdisjoint(earlier) or not (solvers := counted_solvers(header, start)):
            continue
        # Only a matrix's limits can differ between settings of the same instances.
        relimited = {key for key in earlier if earlier[key] != matrices.get(key)}
        for rows, machines in start.rows():
            counted: list[Row] = []
            superseding: list[Row] = []
            for row in rows:
                key = row.instances
                is_wanted = row.solver in solvers and 0 <= row.trial < header.trials
                if not is_wanted or (key, row.n, row.m, row.noise_var) not in cells:
                    continue
                counts = _ends_alike_in(header.timeout, row)
                if counts and key in relimited:
                    counts = _ends_alike_on(matrices[key], row)
                (counted if counts else superseding).append(row)
            outcomes.forget_retried_failures(superseding)
            outcomes.add(counted, machines)


def _ends_alike_in(timeout: float, row: Row) -> bool:
    """Under another timeout, a solve that came near it might have ended otherwise."""
    if row.seconds is None:
        return True
    return row.seconds >= timeout if row.status == "timeout" else row.seconds <= timeout


def _ends_alike_on(limits: dict[str, Any], row: Row) -> bool:
    """The same for a matrix's limits. Before format 3, a timeout without a time had met one."""
    if row.needed is None:
        return row.status != "timeout" or row.seconds is not None
    return all(needed <= limits[name] for name, needed in row.needed.items())


def _chunks(path: Path, kind: type) -> Iterator[tuple[list[Any], bool]]:
    """The whole lines after the header, and whether all of them could be read."""
    decoder: Any = msgspec.json.Decoder(kind)
    with path.open("rb") as file:
        file.readline()
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            whole = chunk[: chunk.rfind(b"\n") + 1]
            try:
                yield decoder.decode_lines(whole), True
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield list(_salvage(decoder, whole)), False


def _salvage(decoder: msgspec.json.Decoder, lines: bytes) -> Iterator[Any]:
    for line in lines.splitlines():
        try:
            yield decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue


class Appender:
    """One start's file. A row survives the death of the process as soon as `append` returns."""

    def __init__(self, path: Path, header: Header) -> None:
        self.machines = {0: header.machine}
        self.inputs: dict[str, set[Input]] = defaultdict(set)
        """By key, what each solver has read so far."""
        self._file, self._synced = path.open("xb", buffering=0), time.monotonic()
        self._write([header])

    def append(self, rows: Sequence[Row]) -> None:
        """Rows come with all their inputs and any cluster's machine. Each is written only once."""
        for row in rows:
            known = self.inputs[row.solver]
            row.inputs = tuple(each for each in row.inputs if each not in known)
            known.update(row.inputs)
            if row.new_machine is None:
                continue
            if row.new_machine in self.machines.values():
                row.machine = list(self.machines.values()).index(row.new_machine)
                row.new_machine = None
            else:
                row.machine = len(self.machines)
                self.machines[row.machine] = row.new_machine
        self._write(rows)

    def _write(self, records: Sequence[Any]) -> None:
        unwritten = memoryview(_encoder.encode_lines(records))
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        if time.monotonic() > self._synced + _SYNC_SECONDS:  # against a power cut too
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
