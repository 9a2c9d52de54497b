"""What theory says about one operating point, as data and as text."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.model import catalog, tables
from csbench.model.noise import noise_var_of
from csbench.theory.coverage import BEATEN_BY_COUPLING, assumptions, uneven_rows_do_better
from csbench.theory.lasso import donoho_tanner, lasso_prediction
from csbench.theory.replica import NO_REGION, REGION_MEANINGS, replica
from csbench.theory.sizing import least_rate
from csbench.theory.system import System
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


def noise_var_for(system: System, key: str, level: float) -> float:
    """The noise variance that a level states, where there is no N to go by."""
    if key == "snr_db" and level != math.inf and not system.matrix.keeps_power:
        raise InputError(
            f"With the {system.matrix.name} matrix the power of A x depends on N, so an SNR does "
            "not say how much noise there is. Give gamma-db or noise-var."
        )
    return noise_var_of(key, level, system.prior.power)


def summary(
    system: System, noise_var: float, rate: float | None, target_mse: float | None
) -> dict[str, Any]:
    """The thresholds at this noise, the bounds at `rate`, and the least rates for `target_mse`."""
    prior, parts = system.prior, (system.matrix, system.channel)
    found: dict[str, Any] = {name: catalog.describe(part) for name, part in vars(system).items()}
    found |= {"standing": system.bound_status, "noise_var": noise_var}
    found["gamma_db"] = -_decibels(noise_var) + 0.0
    found["assumes"] = list(assumptions(system))
    if rate is not None:
        bounds = replica(prior, rate, noise_var, *parts)
        found |= {"rate": rate} | {name: getattr(bounds, name) for name in _REPLICA_FIELDS}
        if system.matrix.borrows_bound and uneven_rows_do_better(system, rate, noise_var):
            found |= {"iid_mmse": bounds.mmse, "why_no_bound": BEATEN_BY_COUPLING}
            found |= dict.fromkeys(["mmse", "bp_mse", "noise_sensitivity"], math.nan)
            found |= {"standing": "absent", "region": NO_REGION}
        if system.predicts_lasso:
            lasso = lasso_prediction(prior, rate, noise_var)
            found |= {"lasso_mse": lasso.mse, "lasso_penalty": lasso.penalty}
    if target_mse is not None:
        found |= {
            "target_mse": target_mse,
            "least_rate": asdict(least_rate(prior, target_mse, noise_var, *parts)),
        }
    found["thresholds"] = asdict(thresholds(prior, noise_var, *parts))
    if system.predicts_lasso:
        found["thresholds"]["donoho_tanner"] = donoho_tanner(prior)
    return found | ({"cusp": asdict(cusp(prior))} if system.is_iid_with_gaussian_noise else {})


def _decibels(value: float) -> float:
    return 10 * math.log10(value) if value else -math.inf


def _mse(value: float) -> str:
    return f"{value:.4e}  {_decibels(value):7.2f} dB" if value else "0 (exact recovery)"


def _rate(value: float) -> str:
    return "none at this noise" if not math.isfinite(value) else f"{value:.5g}"


def lines(system: System, found: dict[str, Any]) -> Iterator[str]:
    """A summary, for reading."""
    yield f"Prior: {tables.in_words(found['prior'])}"
    matrix, channel = (tables.in_words(found[name]) for name in ("matrix", "channel"))
    yield f"Matrix: {matrix}. Channel: {channel}. The bound is {found['standing']}."
    has_lasso = "donoho_tanner" in found["thresholds"]
    bp = "BP (GAMP)" if system.matrix.eigenvalues(np.ones(1)) is None else "BP (VAMP)"
    yield f"Noise: variance {found['noise_var']:.4g}, gamma {found['gamma_db']:.4g} dB"
    for assumption in found["assumes"]:
        yield f"This assumes {assumption}."
    is_borrowed = system.matrix.borrows_bound
    if "why_no_bound" in found:
        yield f"\nMSE at rate {found['rate']:g}"
        yield f"  i.i.d. MMSE     {_mse(found['iid_mmse'])}"
        yield f"\n{found['why_no_bound']}. This is such a point, so there is no bound."
    elif "rate" in found:
        yield f"\nMSE at rate {found['rate']:g}"
        yield f"  optimal (MMSE)  {_mse(found['mmse'])}"
        yield f"  {bp:16}{_mse(found['bp_mse'])}"
        if has_lasso:
            penalty = found["lasso_penalty"]
            yield f"  LASSO           {_mse(found['lasso_mse'])}  at penalty {penalty:.4g}"
        yield f"  genie           {_mse(found['genie_mse'])}"
        if found["region"] != NO_REGION:
            also = " (and 5)" if found["in_region_5"] else ""
            whose = " of the i.i.d. matrix" if is_borrowed else ""
            yield f"\nRegion {found['region']}{also}{whose}: {REGION_MEANINGS[found['region']]}."
            if is_borrowed:
                yield "Coupling lets BP reach the MMSE, given many long blocks."
        counts = "Fixed points: {n_fixed_points}. Noise sensitivity: {noise_sensitivity:.4g}."
        yield counts.format_map(found)
    if "least_rate" in found:
        yield f"\nLeast rate for an MSE of {found['target_mse']:.4g}"
        best = "i.i.d. MMSE" if is_borrowed else "optimal (MMSE)"
        methods = [(best, "optimal"), (bp, "bp")]
        if has_lasso:
            methods.append(("LASSO", "lasso"))
        for label, key in methods:
            yield f"  {label:16}{_rate(found['least_rate'][key])}"
    yield "\nThresholds in rate"
    rates, has_cusp = (
        found["thresholds"],
        math.isfinite(found.get("cusp", {}).get("rate", math.nan)),
    )
    labels = {"consistency": "consistency", "low_noise": "low noise", "bp": "BP"}
    for key, label in (
        {"robust": "robust"} | (labels if has_cusp or "cusp" not in found else {})
    ).items():
        yield f"  {label:16}{_rate(rates[key])}"
    if has_lasso:
        yield f"  Donoho-Tanner   {_rate(rates['donoho_tanner'])} (LASSO, without noise)"
    if has_cusp:
        yield "  cusp            {rate:.5g} at gamma {gamma_db:.2f} dB".format_map(found["cusp"])
