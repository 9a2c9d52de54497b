"""What theory says about one operating point, as data and as text."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from csbench.model import catalog
from csbench.model.priors import Prior
from csbench.theory.lasso import donoho_tanner, lasso_prediction
from csbench.theory.replica import NO_REGION, REGION_MEANINGS, replica
from csbench.theory.sizing import least_rate
from csbench.theory.thresholds import cusp, thresholds

_REPLICA_FIELDS = (
    "mmse",
    "bp_mse",
    "genie_mse",
    "region",
    "in_region_5",
    "n_fixed_points",
    "noise_sensitivity",
)


def summary(
    prior: Prior, noise_var: float, rate: float | None, target_mse: float | None
) -> dict[str, Any]:
    """The thresholds at this noise, the bounds at `rate`, and the least rates for `target_mse`."""
    found: dict[str, Any] = {"prior": catalog.describe(prior), "noise_var": noise_var}
    found["gamma_db"] = -_decibels(noise_var) + 0.0
    if rate is not None:
        bounds, lasso = replica(prior, rate, noise_var), lasso_prediction(prior, rate, noise_var)
        found |= {"rate": rate} | {name: getattr(bounds, name) for name in _REPLICA_FIELDS}
        found |= {"lasso_mse": lasso.mse, "lasso_penalty": lasso.penalty}
    if target_mse is not None:
        found |= {
            "target_mse": target_mse,
            "least_rate": asdict(least_rate(prior, target_mse, noise_var)),
        }
    found["thresholds"] = asdict(thresholds(prior, noise_var)) | {
        "donoho_tanner": donoho_tanner(prior)
    }
    return found | {"cusp": asdict(cusp(prior))}


def _decibels(value: float) -> float:
    return 10 * math.log10(value) if value else -math.inf


def _mse(value: float) -> str:
    return f"{value:.4e}  {_decibels(value):7.2f} dB" if value else "0 (exact recovery)"


def _rate(value: float) -> str:
    return "none at this noise" if not math.isfinite(value) else f"{value:.5g}"


def lines(found: dict[str, Any]) -> Iterator[str]:
    """A summary, for reading."""
    yield f"Prior: {catalog.in_words(found['prior'])}"
    yield f"Noise: variance {found['noise_var']:.4g}, gamma {found['gamma_db']:.4g} dB"
    if "rate" in found:
        yield f"\nMSE at rate {found['rate']:g}"
        yield f"  optimal (MMSE)  {_mse(found['mmse'])}"
        yield f"  BP (GAMP)       {_mse(found['bp_mse'])}"
        penalty = found["lasso_penalty"]
        yield f"  LASSO           {_mse(found['lasso_mse'])}  at penalty {penalty:.4g}"
        yield f"  genie           {_mse(found['genie_mse'])}"
        if found["region"] != NO_REGION:
            also = " (and 5)" if found["in_region_5"] else ""
            yield f"\nRegion {found['region']}{also}: {REGION_MEANINGS[found['region']]}."
        counts = "Fixed points: {n_fixed_points}. Noise sensitivity: {noise_sensitivity:.4g}."
        yield counts.format_map(found)
    if "least_rate" in found:
        yield f"\nLeast rate for an MSE of {found['target_mse']:.4g}"
        for label, key in (("optimal (MMSE)", "optimal"), ("BP (GAMP)", "bp"), ("LASSO", "lasso")):
            yield f"  {label:16}{_rate(found['least_rate'][key])}"
    yield "\nThresholds in rate"
    has_cusp = math.isfinite(found["cusp"]["rate"])
    labels = (
        {"consistency": "consistency", "low_noise": "low noise", "bp": "BP"} if has_cusp else {}
    )
    for key, label in {"robust": "robust", **labels}.items():
        yield f"  {label:16}{_rate(found['thresholds'][key])}"
    yield f"  Donoho-Tanner   {_rate(found['thresholds']['donoho_tanner'])} (LASSO, without noise)"
    if has_cusp:
        yield "  cusp            {rate:.5g} at gamma {gamma_db:.2f} dB".format_map(found["cusp"])
