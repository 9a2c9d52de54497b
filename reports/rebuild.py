"""Rebuild this folder from the built-in experiments at full size: `make reports`.

Rows are kept in `runs/`, so an interrupted rebuild goes on where it stopped. Name another folder of
finished runs to draw from it without running anything.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import csbench as cs
from csbench.report import tables
from csbench.report.figure import Figure
from csbench.runner.experiment_files import built_in_experiments

HERE = Path(__file__).parent
SPARSE = cs.BernoulliGaussian(0.1)
_AWAY = 0.02  # in rate, from the BP threshold or the cusp
_RECOVERED = 1e-4


def publish(report: cs.Report, folder: Path, more: dict[str, Figure]) -> None:
    """Markdown, SVG and CSV. The page and the PDFs are left to `csbench report`."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "figures").mkdir(parents=True)
    for name, figure in (report.figures | more).items():
        figure.save(folder / "figures" / f"{name}.svg")
    (folder / "README.md").write_text(report.markdown(), encoding="utf-8")
    for name, table in (("leaderboard", report.leaderboard), ("cells", report.cells)):
        (folder / f"{name}.csv").write_text(tables.csv(table), encoding="utf-8")


def agreement_with_predictions(cells: pd.DataFrame) -> str:
    edges = cs.thresholds(SPARSE, cells["noise_var"]).bp
    cells = cells[
        np.abs(cells["rate"] - np.where(np.isnan(edges), cs.cusp(SPARSE).rate, edges)) > _AWAY
    ]
    worst = {}
    for name, own in cells[cells["algorithm"] != "genie"].groupby("algorithm"):
        point = SPARSE, own["rate"], own["noise_var"]
        predicted = cs.replica(*point).bp_mse if name == "gamp" else cs.lasso_prediction(*point).mse
        worst[name] = np.abs(own["median_mse_db"] - 10 * np.log10(predicted)).max()
    return (
        f"In the {len(own)} cells more than {_AWAY} in rate from the BP threshold or the cusp, GAMP's "
        f"median is within {worst['gamp']:.2f} dB of BP's prediction, and the LASSO's within "
        f"{worst['lasso']:.2f} dB of its own."
    )


def million(report: cs.Report) -> str:
    cells = report.cells.set_index(["algorithm", "rate"])
    lines = ["| rate | `gamp` | BP's prediction | trials that recover | `lasso` | its prediction |"]
    for rate, trials in report.results.query("algorithm == 'gamp'").groupby("rate"):
        gamp, lasso = cells.loc["gamp", rate], cells.loc["lasso", rate]
        predicted = 10 * np.log10(cs.lasso_prediction(SPARSE, rate, lasso["noise_var"]).mse)
        recovered = f"{(trials['mse'] < _RECOVERED).sum()} of {len(trials)}"
        lines.append(
            f"| {rate:g} | {gamp['mse_db']:.2f} | {gamp['bp_mse_db']:.2f} | {recovered} | {lasso['mse_db']:.2f} | {predicted:.2f} |"
        )
    return "\n".join([lines[0], "| --- " * 6 + "|", *lines[1:]])


def region3(report: cs.Report) -> str:
    cells = report.cells.set_index(["setting", "n", "rate"])
    lines = ["| N | rate | MMSE | i.i.d. | coupled | coupled trials that recover |"]
    for (n, rate), trials in report.results.query("matrix == 'coupled'").groupby(["n", "rate"]):
        plain, coupled = (cells.loc[matrix, n, rate] for matrix in ("gaussian-lazy", "coupled"))
        recovered = f"{(trials['mse'] < _RECOVERED).sum()} of {len(trials)}"
        lines.append(
            f"| {n:,} | {rate:g} | {coupled['reference_db']:.1f} | {plain['median_mse_db']:.1f} | {coupled['median_mse_db']:.1f} | {recovered} |"
        )
    return "\n".join([lines[0], "| --- " * 6 + "|", *lines[1:]])


def index(reports: dict[str, cs.Report]) -> str:
    tip, edges = cs.cusp(SPARSE), cs.thresholds(SPARSE, 1e-6)
    jump = 10 * np.log10(cs.replica(SPARSE, edges.low_noise + np.array([-1e-6, 1e-6]), 1e-6).mmse)
    gamp = {
        name: board.set_index("algorithm").loc["gamp"]
        for name, board in reports["regions"].parts["region"].items()
    }
    near = gamp.pop("Region 1")
    gaps = ", ".join(f"{row['gap_db']:z.1f} dB in {name}" for name, row in gamp.items())
    stalls = (
        f"This grid's Region 1 lies close to the threshold, and {near['stalled']:.0%} of its solves "
        f"stall. The gap of the others is {near['unstalled_db']:z.1f} dB."
    )
    blocks = reports["block-sparse"].cells
    blocks = blocks[blocks["noise_var"] < 0.5 * blocks["noise_var"].max()].set_index(
        ["algorithm", "rate", "noise_var"]
    )
    blocks = blocks.sort_index()
    exact = blocks.loc["exact-mmse"]
    from_genie = (exact["mse_db"] - blocks.loc["genie", "mse_db"]).abs().max()
    margin = (exact["mse_high_db"] - exact["mse_db"]).max()
    listing = "\n".join(
        f"| [{name}]({name}/README.md) | {report.headline} |" for name, report in reports.items()
    )
    return f"""# Reports

The built-in experiments at their full size. `make reports` rebuilds this folder, this page included.

| experiment | result |
| --- | --- |
{listing}

## Zhu and Baron, "Performance Regions in Compressed Sensing from Noisy Measurements"

| their figure | what it shows | csbench, at sparsity 0.1 |
| --- | --- | --- |
| 1 | Five regions, separated by four thresholds. | ![regions](theory/regions.svg) Three of the thresholds meet at rate {tip.rate:.4f} and {tip.gamma_db:.2f} dB. |
| 2 | The MMSE stays level in Region 2, then drops. | ![MMSE](theory/mmse.svg) At 60 dB it drops by {jump[0] - jump[1]:.1f} dB at rate {edges.low_noise:.4f}. |
| 3 | GAMP meets the MMSE except in Region 3. | ![GAMP](regions/figures/mse-noise.svg) GAMP's gap is {gaps}. {stalls} {agreement_with_predictions(reports["regions"].cells)} |
| 4 | The BP threshold against sparsity, at low noise. | ![BP threshold](theory/bp-threshold.svg) Without noise it is {cs.thresholds(SPARSE, 0).bp:.4f}, and the LASSO needs {cs.donoho_tanner(SPARSE):.4f}. |

## Vehkaperä, Chatterjee and Skoglund, "Analysis of MMSE Estimation for Compressive Sensing of Block Sparse Signals"

| their figure | what it shows | csbench, with up to 3 of 12 blocks active |
| --- | --- | --- |
| 1 | The exact estimator at N = 1200 meets the large-system formula. | ![block-sparse](block-sparse/figures/mse-noise.svg) At an SNR of 10 dB or more, `exact-mmse` is within {max(from_genie, 0.001):.3f} dB of the genie and {exact["gap_db"].abs().max():.2f} dB of the formula. Its 95% intervals reach ±{margin:.2f} dB. |

## A million unknowns

Mean MSE in dB, at sparsity 0.1 and 50 dB. The BP threshold there is {cs.thresholds(SPARSE, 1e-5).bp:.4f}. A trial recovers if its MSE is under -40 dB.

{million(reports["million"])}

## Closing Region 3

GAMP's median MSE in dB, at sparsity 0.1 and 60 dB. No rate under {edges.low_noise:.3f} can recover. The gain is the matrix's, not the algorithm's. At N = 100,000 the [limit on stored entries](../docs/models.md#closing-region-3) forces a long chain, which mostly stalls at the lowest rate.

{region3(reports["region3"])}

## Real signals

![photograph](real-signals/figures/mse-rate.svg) ![ECG](real-signals/figures/mse-rate-ecg.svg)
"""


def main() -> None:
    reports = {}
    for name in built_in_experiments():
        results = (
            cs.load(Path(sys.argv[1]) / name) if sys.argv[1:] else cs.run(name, Path("runs") / name)
        )
        reports[name], more = cs.Report(results), {}
        if name == "real-signals":
            more = {"mse-rate-ecg": cs.Report(results, setting="ecg").figures["mse-rate"]}
        publish(reports[name], HERE / name, more)
    (HERE / "theory").mkdir(exist_ok=True)
    for name, figure in cs.theory_figures(SPARSE).items():
        figure.save(HERE / "theory" / f"{name}.svg")
    (HERE / "README.md").write_text(index(reports), encoding="utf-8")


if __name__ == "__main__":
    main()
