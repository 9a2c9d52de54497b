"""What is stored: a header for each start of a run, and a row for each solve."""

from typing import Any

import msgspec

FORMAT = 1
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


class Entrant(msgspec.Struct):
    """A solver as the leaderboard shows it."""

    label: str
    key: str
    needs: str
    is_genie: bool
    definition: str = ""


class Header(msgspec.Struct):
    """The experiment as one start of a run saw it. It selects the rows that count."""

    format: int
    started: str
    source: str
    description: str
    instances: str
    model: dict[str, Any]
    has_bound: bool
    cells: list[tuple[int, int, float | None]]
    trials: int
    timeout: float
    algorithms: list[Entrant]
    machine: dict[str, Any]
