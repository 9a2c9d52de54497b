"""Reports of swept parameters and extra metrics."""

import io
import itertools
import re

import numpy as np
import pandas as pd
import pytest
from support import SMALL_TOML, db, synthetic, texts

import csbench as cs
from csbench.output import output_folder
from csbench.report import tables

SCATTER = np.random.default_rng(0).lognormal(0, 0.2, (1, 6))
AMPLITUDES = ["gaussian", "sign", "laplace"]


def swept(metric=None, **axes):
    """The settings' bounds are 0.01, 0.02 and so on, in their order."""
    frames = []
    for index, values in enumerate(itertools.product(*axes.values())):
        point, bound = dict(zip(axes, values, strict=True)), 0.01 * (index + 1)
        label = ", ".join(f"{name}={value}" for name, value in point.items())
        frame = synthetic({"good": bound * SCATTER, "poor": 3 * bound * SCATTER}, bound)
        frames.append(frame.assign(setting=label, bp_mse=2 * bound, **point))
    results = pd.concat(frames, ignore_index=True)
    results.attrs["axes"] = list(axes)
    if metric:
        results[metric] = -db(results["mse"])
        results.attrs["metrics"] = {metric: {"higher_is_better": True, "worst": None}}
    return results


def subtitle(figure):
    chosen, labels = (each["value"] for each in figure.spec["params"])
    return labels[chosen]


@pytest.mark.parametrize(("values", "scale"), [([5, 10, 15, 20], None), ([1, 10, 100], "log")])
def test_a_swept_parameter_is_a_numeric_axis_with_its_stored_bound(values, scale):
    report = cs.Report(swept(k=values))
    theory, *_, markers = report.figures["mse-k"].spec["layer"]
    x = markers["encoding"]["x"]
    assert (x["type"], x["title"], x["scale"].get("type")) == ("quantitative", "k", scale)
    bound = pd.DataFrame(theory["data"]["values"]).query("curve == 'MMSE'")
    assert bound["x"].tolist() == values
    assert bound["mse_db"].tolist() == pytest.approx(
        db(0.01 * np.arange(1, len(values) + 1)), abs=1e-3
    )
    assert report.figures["mse-setting"] is report.figures["mse-k"]
    assert "mse-setting" not in report.markdown()


def test_thirty_settings_stay_readable():
    report = cs.Report(swept(k=range(5, 55, 5), amplitudes=AMPLITUDES))
    assert set(report.figures) == {"mse-k", "gap-time", "head-to-head"}
    drawn = set(texts(report.figures["mse-k"].svg))
    assert {"MMSE", "good", "5", "25", *(f"amplitudes={each}" for each in AMPLITUDES)} <= drawn
    assert {"Gap by k, in dB", "Gap by amplitudes, in dB"} == set(report.breakdowns())
    assert "Of 30 settings, good is first alone in 30." in report.headline
    assert len(report.headline) < 300


def test_a_slice_is_picked_by_any_swept_column():
    results = swept(k=[5, 10, 20], width=[1.0, 2.0, 3.0], amplitudes=AMPLITUDES)
    for k in (5, 20):
        assert subtitle(cs.Report(results, k=k).figures["mse-width"]).startswith(f"k={k},")
    for picks, message in [
        ({"widht": 1}, "Did you mean 'width'"),
        ({"amplitudes": "sing"}, "Did you mean 'sign'"),
        ({"k": "ten"}, "k must be a number"),
    ]:
        with pytest.raises(cs.InputError, match=message):
            cs.Report(results, **picks)


def test_a_failure_counts_in_the_tables_and_is_not_drawn():
    results = swept("psnr", k=[5, 10]).assign(guess_psnr=-20.0)
    kept = results.loc[1:5, "psnr"]
    results.loc[0, ["status", "mse", "psnr"]] = "error", np.nan, np.nan
    report = cs.Report(results, metric="psnr")
    assert report.cells["psnr"][0] == pytest.approx((kept.sum() - 20) / 6)
    drawn = report.figures["psnr-k"].spec["data"]["values"][0]
    assert drawn["value"] == pytest.approx(kept.mean(), rel=1e-5)
    assert "experiment.solve('good', trial=0" in report.failures[0].how_to_repeat


def test_users_names_stay_text():
    metric, axis = "=<b>a.b[0]</b>\n../%", "@x/../y"
    results = swept(metric, **{axis: [1, 2, 3], "trials": ["=1+1", "-x"]}).assign(assume="=<i>")
    report = cs.Report(results, metric=metric)
    assert not report.built.left_out
    assert all(re.fullmatch(r"\w[\w-]*", name, re.ASCII) for name in report.figures)
    assert {axis, metric.replace("\n", " ")} <= set(texts(next(iter(report.figures.values())).svg))
    cells = pd.read_csv(io.StringIO(tables.csv(report.cells)))
    assert {f"'{metric}", f"'{axis}", "m", "trials"} <= set(cells)
    assert set(cells["parameter_trials"]) == {"'=1+1", "'-x"}
    assert "'=<i>" in tables.csv(report.leaderboard)
    assert not re.search("<[bi]>", report.markdown())
    assert not any(line.startswith("../") for line in report.latex().splitlines())


def test_earlier_figures_go_and_the_users_files_stay(tmp_path):
    with output_folder(tmp_path) as output:
        for name in ("stale", "edited", "again"):
            output.write(f"figures/{name}.svg", name)
    for name in ("edited", "mine"):
        (tmp_path / f"figures/{name}.svg").write_text("the user's")
    with output_folder(tmp_path) as output:
        output.write("figures/again.svg", "again")
        output.remove_earlier("figures")
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"edited", "mine", "again"}


def test_a_run_is_reported_by_its_metrics_without_the_users_code(cli, write, tmp_path):
    code = """
        def picky(estimate, instance):
            if instance.problem.y.size == 70:
                raise ValueError("too many")
            return 1.5
    """
    keys = """
        metrics = ["mine.py:picky"]
        algorithms = ["lmmse", { name = "lmmse", label = "misled", assume = { noise_scale = 1e3 } }]
    """
    own, path = (
        write("mine.py", code),
        write("e.toml", SMALL_TOML.replace("0.1", "[0.1, 0.2]") + keys),
    )
    assert cli("run", path, "--out", "out", "--no-report", "--workers", 1)[0] == 0
    own.unlink()
    report = cs.Report(cs.load(tmp_path / "out"))
    assert "Metrics" in report.tables() and "noise\\_scale=1000" in report.latex()
    assert any("picky raised an error in 8 solves" in note for note in report.notes)
    assert {"picky-rate", "picky-sparsity"} <= set(report.figures)
    assert not any(name.startswith(("nmse", "success")) for name in report.figures)

    status, printed, _ = cli("report", "out", "--metric", "nmse", "--at", "sparsity=0.2")
    assert status == 0 and "Ranked by nmse" in printed
    drawn = texts((tmp_path / "out/figures/nmse-rate.svg").read_text())
    assert any(text.startswith("sparsity=0.2") for text in drawn)
    assert cli("report", "out", "--at", "sparsity")[0] == 2


def test_without_built_in_parts_the_stored_bound_is_drawn_along_the_rate():
    results = synthetic({"a": np.tile(SCATTER, (3, 1))})
    results["mmse"] = np.where(results["rate"] == 0.51, np.nan, results["rate"])
    theory = cs.Report(results).figures["mse-rate"].spec["layer"][0]["data"]["values"]
    assert [point["mse_db"] for point in theory] == [-3.01, None, -2.84]
