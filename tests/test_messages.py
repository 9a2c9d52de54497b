"""Mistakes in a value or in a solver's answer are named, as they were made."""

import sys
from functools import partial

import numpy as np
import pytest
import pywt
from rich.console import Console

import csbench as cs
from csbench.model.estimate import InvalidEstimate
from csbench.model.noise import noise_var_of
from csbench.model.signals.real import Ecg
from csbench.runner import progress
from csbench.runner.rows import Row


def answer(**fields):
    return cs.solve(lambda _: cs.Estimate(np.ones(1), **fields), cs.Problem([[1.0]], [1.0]))


@pytest.mark.parametrize(
    "iterations",
    [
        *(np.inf, np.nan, "7", "many", 10**30, 2**63, 2.0**63, -1, 2.5, 1j, [3], np.arange(3)),
        pytest.param(10**5000, id="unprintable"),
    ],
)
def test_a_bad_count_of_iterations_is_invalid(iterations):
    with pytest.raises(InvalidEstimate, match=r"iterations = .* whole number from 0"):
        answer(iterations=iterations)


@pytest.mark.parametrize("iterations", [0, sys.maxsize, 3.0, np.uint8(3), np.array(3)])
def test_a_whole_count_of_iterations_is_kept(iterations):
    kept = answer(iterations=iterations).iterations
    assert type(kept) is int and kept == iterations


def test_converged_must_be_one_truth_value():
    with pytest.raises(InvalidEstimate, match="converged"):
        answer(converged=np.ones(2, bool))


@pytest.mark.parametrize("key", ["gamma_db", "snr_db"])
@pytest.mark.parametrize("value", [400, -400])
def test_too_many_decibels_are_quoted_with_their_sign(key, value):
    with pytest.raises(cs.InputError, match=f"{key} must be .*, not {value}\\."):
        noise_var_of(key, value, 1.0)


def test_only_wavelets_that_are_orthogonal_pass():
    for name in ("dmey", "bior2.2"):
        with pytest.raises(cs.InputError, match="orthogonal"):
            _ = Ecg(name).coefficients
    for family in ("haar", "db", "sym", "coif"):
        for name in pywt.wavelist(family):
            assert Ecg(name).coefficients.shape == (1024,)


def test_a_notebook_without_widgets_gets_lines_of_progress(monkeypatch):
    monkeypatch.setattr(progress, "Console", partial(Console, force_jupyter=True))
    monkeypatch.setattr(progress.importlib.util, "find_spec", lambda _: None)
    monkeypatch.setattr(progress, "_LOG_SECONDS", -1)
    shown, said = progress.Progress(2, 0, {"key": "mine"}, shown=True), []
    monkeypatch.setattr(shown, "say", said.append)
    shown.advance([Row("key", "", 10, 5, 0.1, 0, "ok", 1.0)])
    assert shown.bar is None and said[0].startswith("1 of 2 solves")
