"""Reports of very many algorithms, or very many trials."""

import json
import tracemalloc

import numpy as np
import pytest
from support import synthetic

import csbench as cs
from csbench.report import tables


def sweep(count):
    """Each algorithm is worse, and faster, than the one before."""
    scatter = np.random.default_rng(0).lognormal(0, 0.01, (count, 4, 8))
    mse = {f"solver {k}": scatter[k] * (1 + k) for k in reversed(range(count))}
    results = synthetic(mse | {"genie": scatter[0]}, guess=1e6)
    results["seconds"] = 1 / results.groupby("algorithm")["mse"].transform("mean")
    is_quiet = results["rate"] > 0.515
    results.loc[is_quiet, ["noise_var", "gamma_db"]] = 0.001, 30.0
    results["rate"] = (results["rate"] - 0.02 * is_quiet).round(2)
    return results


def shown(figure):
    return {row["algorithm"] for row in figure.spec["data"]["values"]}


def test_figures_show_the_best_and_say_so_while_tables_keep_all():
    report = cs.Report(sweep(400))
    figures, best = report.figures, {f"solver {k}" for k in range(10)}
    assert shown(figures["mse-rate"]) == shown(figures["mse-noise"]) == best | {"genie"}
    assert shown(figures["head-to-head"]) == shown(figures["gap-maps"]) == best
    assert shown(figures["gap-time"]) >= best | {"solver 399"}
    assert len(shown(figures["gap-time"])) == 20
    for figure in figures.values():
        assert "best of 401" in figure.caption and "best of 401" in figure.spec["title"]["text"]
    assert len(json.dumps([figure.spec for figure in figures.values()])) < 200_000
    assert report.markdown().count("| solver ") == report.latex().count("& solver ") == 400
    assert report.cells["algorithm"].nunique() == 401


@pytest.mark.parametrize("size", ["algorithms", "trials"])
def test_memory_stays_small(size):
    mse = np.random.default_rng(0).lognormal(0, 0.3, (1, 1_000_000))
    results = sweep(1000) if size == "algorithms" else synthetic({"a": mse})
    tracemalloc.start()
    try:
        report = cs.Report(results)
        assert report.markdown() and not report.built.left_out
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 350e6


def test_very_many_trials_give_the_interval_of_their_mean():
    mse = np.random.default_rng(0).lognormal(0, 0.5, (1, 70_001))
    (row,) = cs.leaderboard(synthetic({"a": mse}, guess=1e6)).itertuples()
    expected = 1.96 * 10 / np.log(10) * mse.std() / mse.mean() / np.sqrt(mse.size)
    assert row.gap_high_db - row.gap_db == pytest.approx(expected, rel=0.06)
    assert row.gap_db == pytest.approx(10 * np.log10(mse.mean())) and row.trials == mse.size


def test_a_table_written_in_parts_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 5)
    cells = cs.Report(sweep(3)).cells
    tables.write_csv(cells, tmp_path / "cells.csv")
    assert (tmp_path / "cells.csv").read_text() == tables.csv(cells)
