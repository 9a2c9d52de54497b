"""A one-line check for a solver's own test suite."""

import math
import os
from typing import Any

from csbench.errors import InputError, real_number
from csbench.report import words
from csbench.runner.experiment import Experiment
from csbench.runner.run import run
from csbench.scores.board import leaderboard


def assert_within(
    gap_db: float, algorithm: Any, experiment: "str | os.PathLike[str] | Experiment", **options: Any
) -> None:
    """Assert that an algorithm solves all of an experiment, with a gap of at most `gap_db`.

    Where the bound is zero, it must recover every signal. `algorithm` is anything that an
    experiment can list, and replaces the experiment's own algorithms. `options` go to `run`.
    """
    __tracebackhide__ = True
    gap_db = real_number("gap_db", gap_db, "a number of dB", lambda _: True)
    options.setdefault("progress", False)
    results = run(Experiment.load(experiment, algorithms=[algorithm]), **options)
    board = leaderboard(results)
    if board["reference"].iloc[0] == "guess" and board["gap_db"].notna().any():
        reasons = " ".join(words.notes(results, board))
        raise InputError(f"There is neither a bound nor a genie to be within reach of. {reasons}")
    if len(board) > 1:  # the genie was added as the reference
        board = board[~board["algorithm"].isin(results.loc[results["is_genie"], "algorithm"])]
    for row in board.itertuples():
        if row.failures or row.skipped or row.gap_db > gap_db or row.recovered < 1:
            found = []
            if not math.isnan(row.gap_db):
                found.append(
                    f"is {row.gap_db:.2f} dB from {words.REFERENCES[row.reference]} "
                    f"(95%: {row.gap_low_db:.2f} to {row.gap_high_db:.2f})"
                )
            if not math.isnan(row.recovered):
                found.append(f"recovers {row.recovered:.0%} of the signals whose bound is zero")
            verdict = (
                f"{row.algorithm} {' and '.join(found) or 'has no score'}. It must solve every "
                f"problem, and be within {gap_db:g} dB."
            )
            failures = (f"{each.heading}\n{each.log}" for each in words.failures(results))
            raise AssertionError("\n".join([verdict, *words.notes(results, board), *failures]))
