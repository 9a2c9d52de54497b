"""Telling the user how a run is going."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.text import Text

from csbench.runner.rows import FAILURES, Row
from csbench.text import printable

_LOG_SECONDS = 30  # between lines, where there is no terminal to draw a bar on
_MOST_REPORTS = 3  # kinds of failure for each algorithm


class Progress:
    """A bar with the time left, and each algorithm's first failures as soon as they happen."""

    def __init__(self, total: int, done: int, labels: Mapping[str, str], shown: bool) -> None:
        self.total, self.done, self.resumed, self.labels = total, done, done, labels
        self.console = Console(stderr=True, quiet=not shown, highlight=False)
        self.is_drawn = shown and (self.console.is_terminal or self.console.is_jupyter)
        self.bar = Bar(
            *(BarColumn(), MofNCompleteColumn(), TextColumn("solves"), TimeElapsedColumn()),
            TextColumn("{task.description}"),
            console=self.console,
            disable=not self.is_drawn,
            transient=True,
        )
        self.bar_task = self.bar.add_task("starting", total=total, completed=done)
        self.started = self.logged = time.monotonic()
        self.reported: dict[str, set[str]] = {key: set() for key in labels}

    def say(self, text: str, style: str = "") -> None:
        self.console.print(Text(printable(text), style), soft_wrap=True)

    def advance(self, rows: Sequence[Row]) -> None:
        self.done += len(rows)
        for row in rows:
            seen, kind = self.reported[row.solver], row.status + row.message.partition(":")[0][:20]
            if row.status in FAILURES and kind not in seen and len(seen) < _MOST_REPORTS:
                seen.add(kind)
                where = f"trial {row.trial}, n = {row.n}, rate {row.m / row.n:g}"
                self.say(
                    f"{self.labels[row.solver]} failed ({row.status}; {where}): {row.message}",
                    "red",
                )
        now = time.monotonic()
        seconds = (now - self.started) * (self.total - self.done) / max(self.done - self.resumed, 1)
        left = f"about {timedelta(seconds=round(seconds))} left"
        if self.is_drawn:
            self.bar.update(self.bar_task, completed=self.done, description=left)
        elif now > self.logged + _LOG_SECONDS:
            self.logged = now
            self.say(f"{self.done:,} of {self.total:,} solves, {left}")
