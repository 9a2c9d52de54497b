"""What is stored: a header for each start of a run, and a row for each solve."""

from typing import Any

import msgspec

FORMAT = 2
FAILURES = ("error", "timeout", "crash", "invalid")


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


class Entrant(msgspec.Struct):
    """A solver as the leaderboard shows it."""

    label: str
    key: str
    needs: str
    is_genie: bool
    definition: str = ""


class SettingRecord(msgspec.Struct):
    """One matrix, channel and source of signals, with its cells."""

    instances: str
    model: dict[str, Any]
    cells: list[tuple[int, int, float | None]]
    why_no_bound: str | None
    label: str = ""
    names: dict[str, str] = {}
    prior_is_fitted: bool = False
    choices: list[str] = []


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
    machine: dict[str, Any]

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
