"""Telling the user how a run is going."""

import importlib.util
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.text import Text

from csbench.runner.outcomes import Outcomes
from csbench.runner.plan import Plan
from csbench.runner.reuse import Verdict
from csbench.runner.rows import FAILURES, Row
from csbench.text import listed, printable

_LOG_SECONDS = 30  # between lines, where no bar can be drawn
_MOST_REPORTS = 3  # kinds of failure for each algorithm
_MOST_LABELS = 8


def opening_words(
    plan: Plan, verdicts: Sequence[Verdict], outcomes: Outcomes, workers: int
) -> Iterator[str]:
    """What was read, what is reused, and why the rest runs again."""
    yield from plan.what_was_read
    done = outcomes.done.sum(axis=(1, 2))
    reused, again = [], defaultdict(list)
    for verdict in verdicts:
        if done[outcomes.solver_index[verdict.entrant.key]]:
            reused.append(verdict.entrant.label)
        elif verdict.why_again:
            again[verdict.why_again].append(verdict.entrant.label)
    if reused:
        yield f"Reusing the stored rows of {listed(reused, _MOST_LABELS)}."
    if failures := int(outcomes.failed.sum()):
        yield f"Stored failures: {failures:,}. To try them again, add --retry-failed."
    for cause, labels in again.items():
        yield f"Running {listed(labels, _MOST_LABELS)} again, because {cause}."
    total, stored = outcomes.records.size, int(done.sum())
    sentence = f"{total:,} solves"
    if stored:
        sentence += f", of which {stored:,} are already stored"
    yield f"{sentence}. Workers: {workers}." if stored < total else f"{sentence}."


class Progress:
    """A bar with the time left, and each algorithm's first failures as soon as they happen."""

    def __init__(self, total: int, done: int, labels: Mapping[str, str], shown: bool) -> None:
        self.total, self.done, self.resumed, self.labels = total, done, done, labels
        self.console = Console(stderr=True, quiet=not shown, highlight=False)
        if self.console.is_jupyter:
            can_draw = importlib.util.find_spec("ipywidgets") is not None
        else:
            can_draw = self.console.is_terminal
        self.bar: Bar | None = None
        if shown and can_draw and done < total:
            self.bar = Bar(
                *(BarColumn(), MofNCompleteColumn(), TextColumn("solves"), TimeElapsedColumn()),
                TextColumn("{task.description}"),
                console=self.console,
                transient=True,
            )
            self.bar_task = self.bar.add_task("starting", total=total, completed=done)
            self.bar.start()
        self.started = self.logged = time.monotonic()
        self.reported: dict[str, set[str]] = {key: set() for key in labels}

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()

    def say(self, text: str, style: str = "") -> None:
        self.console.print(Text(printable(text), style), soft_wrap=True)

    def advance(self, rows: Sequence[Row]) -> None:
        self.done += len(rows)
        for row in rows:
            if row.status in FAILURES:
                self._report(row)
        now = time.monotonic()
        if self.bar is not None:
            self.bar.update(self.bar_task, completed=self.done, description=self._left(now))
        elif now > self.logged + _LOG_SECONDS:
            self.logged = now
            self.say(f"{self.done:,} of {self.total:,} solves, {self._left(now)}")

    def _left(self, now: float) -> str:
        seconds = (now - self.started) * (self.total - self.done) / max(self.done - self.resumed, 1)
        return f"about {timedelta(seconds=round(seconds))} left"

    def _report(self, row: Row) -> None:
        seen, kind = self.reported[row.solver], row.status + row.message.partition(":")[0][:20]
        if kind not in seen and len(seen) < _MOST_REPORTS:
            seen.add(kind)
            where = f"trial {row.trial}, n = {row.n}, rate {row.m / row.n:g}"
            label = self.labels[row.solver]
            self.say(f"{label} failed ({row.status}; {where}): {row.message}", "red")
