"""What is stored: a header for each start of a run, and a row for each solve."""

from enum import StrEnum
from typing import Any

import msgspec

FORMAT = 3
FAILURES = ("error", "timeout", "crash", "invalid")
STATUSES = ("ok", "not-converged", "skipped", *FAILURES)

COLUMNS = [
    *("algorithm", "n", "m", "rate", "noise_var", "gamma_db", "trial", "status", "mse", "seconds"),
    *("iterations", "mmse", "bp_mse", "region", "guess_mse", "told", "is_genie", "instances"),
    *("message", "log", "products", "setting", "matrix", "channel", "signal", "elapsed", "machine"),
    *("snr_db", "genie_is_sound", "transition", "transition_width", "nmse", "success", "prior"),
    *("assume", "y_power"),
]
"""Those that all results have. Swept parameters and metrics add their own."""
SUCCESS_DB = -40.0

NOT_BUILT_IN = ", not the built-in one"  # ends a definition

Machine = dict[str, Any]


class InputKind(StrEnum):
    FILE = "file"
    NAMED = "named"
    """A file that compiled code may have read. It does not count if it was also `WRITTEN`."""
    WRITTEN = "written"
    FOLDER = "folder"
    VARIABLE = "variable"
    ENVIRONMENT = "environment"
    PACKAGE = "package"
    CSBENCH = "csbench"
    UNKNOWABLE = "unknowable"
    """Its name says why nothing can show that the rows still hold."""

    @property
    def is_path(self) -> bool:
        return self in (InputKind.FILE, InputKind.NAMED, InputKind.FOLDER)


class Input(msgspec.Struct, frozen=True, order=True, array_like=True):
    """Something that a plug-in read, and a digest of it at the time."""

    kind: InputKind
    name: str
    state: str


def without_outputs(inputs: set[Input]) -> list[Input]:
    """In order, and without the files that a plug-in named only to write them."""
    written = {each.name for each in inputs if each.kind == InputKind.WRITTEN}
    outputs = InputKind.NAMED, InputKind.WRITTEN
    return sorted(each for each in inputs if not (each.kind in outputs and each.name in written))


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """One solve. `solver` and `instances` are keys, which a header gives a meaning."""

    solver: str
    instances: str
    n: int
    m: int
    noise_var: float | None
    trial: int
    status: str
    guess_mse: float
    mse: float | None = None
    seconds: float | None = None
    iterations: int | None = None
    message: str = ""
    log: str = ""
    products: int | None = None
    untimed: bool = False
    """Whether `seconds` may include compiling, or leave out work that an earlier solve did."""
    inputs: tuple[Input, ...] = ()
    """In a file, each stands only on the first row of its solver that read it."""
    machine: int = 0
    """0 is the header's. The others are numbered as a file's rows bring them in `new_machine`."""
    new_machine: Machine | None = None
    power: float | None = None
    """The signal's mean square, if it is not `guess_mse`."""
    y_power: float | None = None
    """That of the measurements, where users' code drew them, to show if it drew others."""
    metrics: dict[str, float | str] | None = None
    """JSON has no infinity or NaN, so those are text."""
    guessed: dict[str, float | str] | None = None
    """The metrics of guessing."""
    needed: dict[str, float] | None = None
    """The least limits of its matrix under which it would have ended as it did."""


class Entrant(msgspec.Struct):
    """A solver as the leaderboard shows it."""

    label: str
    key: str
    needs: str
    is_genie: bool
    definition: str = ""
    identity: dict[str, str] = {}
    home: str = ""
    reuses: list[str] | None = None
    """The earlier files whose rows count too. Before format 3, every file's did."""
    afresh: bool = False
    """Whether the user asked for it to run again, so that no earlier row ever counts."""
    assume: str = ""

    @property
    def built_in_name(self) -> str:
        """What the experiment called it. A user's own of a built-in's name has more after it."""
        is_users = self.definition.endswith(NOT_BUILT_IN)
        return "" if is_users else (self.definition or self.label).partition("(")[0].lower()


class CellRecord(msgspec.Struct, omit_defaults=True):
    """What theory predicts for one cell, and its caveats."""

    cell: tuple[int, int, float | None]
    why_no_bound: str = ""
    why_no_genie: str = ""
    """Why gaps cannot be measured from the genie."""
    snr_db: float | None = None
    """If the experiment stated its noise so, and there is any."""
    mmse: float | None = None
    bp_mse: float | None = None
    region: int = -1
    transitions: tuple[float | None, ...] = (None,) * 4
    """The rate and width of an unknown algorithm's, and then of BP's."""


class SettingRecord(msgspec.Struct):
    """One prior or source of signals, matrix and channel, with its cells."""

    instances: str
    model: dict[str, Any]
    cells: list[tuple[int, int, float | None]]
    why_no_bound: str | None
    label: str = ""
    names: dict[str, str] = {}
    prior_is_fitted: bool = False
    choices: list[str] = []
    by_cell: list[CellRecord] = []
    oracles_are_told: str = "the support"
    notes: list[str] | None = None
    """None in an older format, until `older_formats` has filled in all that it lacks."""
    bound_status: str = "absent"
    fixes_n: bool = False
    users_code: dict[str, str] = {}


class MetricRecord(msgspec.Struct, frozen=True):
    """A column that a metric adds."""

    name: str
    key: str
    higher_is_better: bool = False
    worst: float | None = None


class Header(msgspec.Struct):
    """The experiment as one start of a run saw it. It selects the rows that count."""

    format: int
    started: str
    source: str
    description: str
    settings: list[SettingRecord]
    trials: int
    timeout: float
    algorithms: list[Entrant]
    machine: Machine
    origin: str = ""
    """The experiment's file, from the folder of results."""
    metrics: list[MetricRecord] = []
    success_db: float = SUCCESS_DB
    built_in_parts: dict[str, str] = {}
    """A digest of the code of each."""

    @property
    def solves(self) -> int:
        return len(self.algorithms) * self.trials * sum(len(each.cells) for each in self.settings)


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """A stored header in today's format. Format 1 had one setting, among the header's own keys."""
    if header["format"] > 1:
        return header
    model = header["model"]
    names = {
        "matrix": model["matrix"].get("name", "file"),
        "channel": "gaussian",
        "signal": "file" if "signals" in model else "prior",
    }
    setting = {key: header[key] for key in ("instances", "model", "cells")} | {"names": names}
    reason = None if header["has_bound"] else "No theory covers data from a file"
    return header | {"settings": [setting | {"why_no_bound": reason}]}
