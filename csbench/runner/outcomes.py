"""The rows of an experiment in memory: one array, with a place for every solve."""

from collections.abc import Mapping, Sequence

import numpy as np

from csbench.kernels.arrays import Array
from csbench.runner.rows import FAILURES, STATUSES, Header, Machine, Row

NO_COUNT = -1
_STATUS_CODES = {status: code for code, status in enumerate(STATUSES, start=1)}
_FAILURE_CODES = [_STATUS_CODES[status] for status in FAILURES]
_RETRIED_CODES = [_STATUS_CODES[status] for status in ("error", "crash", "invalid")]
_FIELDS = [
    ("status", np.int8),  # 0 for a solve that is not done
    ("untimed", bool),
    ("machine", np.int16),
    ("text", np.int32),
    ("guess_mse", float),
    ("mse", float),
    ("seconds", float),
    ("iterations", np.int64),
    ("products", np.int64),
    ("power", float),
    ("y_power", float),
]


class Outcomes:
    """`records` is indexed by solver, cell and trial."""

    def __init__(self, header: Header) -> None:
        keys = dict.fromkeys(entrant.key for entrant in header.algorithms)
        cells = [(each.instances, *cell) for each in header.settings for cell in each.cells]
        self.solver_index = {key: index for index, key in enumerate(keys)}
        self.cell_index = {cell: index for index, cell in enumerate(cells)}
        self.metrics = [metric.name for metric in header.metrics]
        by_metric = [(name, float, (len(self.metrics),)) for name in ("metrics", "guessed")]
        self.records = np.zeros((len(keys), len(cells), header.trials), [*_FIELDS, *by_metric])
        self.texts = {("", ""): 0}
        """The number that stands for each message and log."""
        self.machines: list[Machine] = []

    @property
    def done(self) -> Array:
        return self.records["status"] > 0

    @property
    def failed(self) -> Array:
        return np.isin(self.records["status"], _FAILURE_CODES)

    def _place(self, row: Row) -> int:
        _, cells, trials = self.records.shape
        cell = self.cell_index[row.instances, row.n, row.m, row.noise_var]
        return (self.solver_index[row.solver] * cells + cell) * trials + row.trial

    def has(self, row: Row) -> bool:
        return bool(self.records["status"].flat[self._place(row)])

    def add(self, rows: Sequence[Row], machines: Mapping[int, Machine]) -> None:
        """`machines` gives the rows' numbers their meaning."""
        for machine in machines.values():
            if machine not in self.machines:
                self.machines.append(machine)
        numbers = {number: self.machines.index(machine) for number, machine in machines.items()}
        records = [
            (
                _STATUS_CODES.get(row.status, 0),
                row.untimed,
                numbers.get(row.machine, numbers[0]),
                self.texts.setdefault((row.message, row.log), len(self.texts)),
                row.guess_mse,
                np.nan if row.mse is None else row.mse,
                np.nan if row.seconds is None else row.seconds,
                _count(row.iterations),
                _count(row.products),
                row.guess_mse if row.power is None else row.power,
                np.nan if row.y_power is None else row.y_power,
                self._in_order(row.metrics),
                self._in_order(row.guessed),
            )
            for row in rows
        ]
        self.records.reshape(-1)[list(map(self._place, rows))] = np.array(
            records, self.records.dtype
        )

    def _in_order(self, values: dict[str, float | str] | None) -> list[float]:
        return [float((values or {}).get(name, "nan")) for name in self.metrics]

    def forget_retried_failures(self, rows: Sequence[Row]) -> None:
        """These rows do not count, but show that a failure of the same solve is out of date."""
        statuses = self.records["status"].flat
        for place in map(self._place, rows):
            if statuses[place] in _RETRIED_CODES:
                statuses[place] = 0

    def forget_failures(self) -> None:
        self.records["status"][self.failed] = 0


def _count(value: int | None) -> int:
    return value if value is not None and 0 <= value < 2**63 else NO_COUNT
