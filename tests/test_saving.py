"""A report spares the user's files, and survives a figure that cannot be drawn."""

import io
import os
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from support import DATA, HARD_LABELS, synthetic, texts

import csbench as cs
from csbench.cli import main
from csbench.output import MANIFEST
from csbench.report import bundle, phase_figures, renderer, result_figures
from csbench.report.figure import Figure
from csbench.report.saving import save_report

SCATTER = np.random.default_rng(0).lognormal(0, 0.2, (3, 10))
TEXTS = {"index.html", "leaderboard.md", "leaderboard.tex", "leaderboard.csv", "cells.csv"}
FIGURES = {"mse-rate", "gap-time", "head-to-head"}
STORED = DATA / "run-format-2"
# It stands in for vl-convert in the child, and notes each start.
STAND_IN = """
    import os, pathlib, time
    with open(pathlib.Path(__file__).with_name("starts"), "a") as starts:
        starts.write("x")
    def vegalite_to_svg(spec, **options):
        print("chatter", end="")
        if "Gap against" in spec:
            {figure}
        return "<svg />"
    def svg_to_pdf(svg):
        return b"%PDF"
    def javascript_bundle(exports):
        {script}
"""


def report(*names):
    return cs.Report(synthetic({name: SCATTER * (k + 1) for k, name in enumerate(names or "ab")}))


def linked(markdown):
    links = re.findall(r"!\[[\w-]+\]\((.*)\)", markdown.read_text())
    assert all((markdown.parent / link).is_file() for link in links)
    return set(links)


@pytest.fixture
def stand_in(write, monkeypatch):
    def install(figure="pass", script="return 'draw'"):
        path = write("library/vl_convert.py", STAND_IN.format(figure=figure, script=script))
        monkeypatch.syspath_prepend(path.parent)
        monkeypatch.setattr(bundle, "cache_folder", lambda: None)
        return path.with_name("starts")

    return install


def test_the_users_files_stay_and_the_command_says_where_ours_are(cli, write, stand_in, tmp_path):
    stand_in()
    names = ("index.html", "leaderboard.tex", "figures/mse-setting.svg", "figures/mse-n.pdf")
    mine = [write(name, "mine") for name in names]
    for _ in range(2):
        status, printed, _ = cli("report", STORED, "--out", ".")
        assert status == 0 and all(path.read_text() == "mine" for path in mine)
        assert "Report: index.csbench.html" in printed and "leaderboard.csbench.tex" in printed
    assert "figures/mse-setting.csbench.svg" in linked(tmp_path / "leaderboard.md")


def test_theory_figures_spare_the_users_files_and_each_other(cli, write, stand_in, monkeypatch):
    stand_in()
    mine = write("regions.svg", "mine")
    monkeypatch.setattr(phase_figures, "_mmse_map", lambda prior: 1 / 0)
    status, printed, _ = cli("figures", "--sparsity", 0.1, "--out", ".")
    assert status == 1 and mine.read_text() == "mine"
    assert "regions.csbench.svg" in printed and "mmse was left out: ZeroDivisionError" in printed
    assert "Wrote regions, bp-threshold" in printed


def test_a_figure_that_no_longer_applies_goes_unless_it_was_edited(stand_in, tmp_path):
    stand_in()
    report("a", "b").save(tmp_path)
    (tmp_path / "figures/head-to-head.svg").write_text("edited")
    (tmp_path / "cells.csv").write_text("edited")
    with pytest.warns(UserWarning, match="cells.csbench.csv"):
        report("a").save(tmp_path)
    assert [path.read_text() for path in tmp_path.glob("figures/head-to-head*")] == ["edited"]


def test_a_figure_saved_by_name_overwrites(write):
    path = write("a.png", "mine")
    report().figures["gap-time"].save(path)
    assert path.read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def first_release(stand_in, tmp_path):
    """A report as csbench 0.1 left it, an hour ago."""
    stand_in()
    out, then = tmp_path / "out", time.time() - 3600
    page = report("old", "older").save(out)
    page.write_text(re.sub('<meta name="generator".*\n', "", page.read_text()))
    (out / MANIFEST).unlink()
    for path in out.rglob("*"):
        os.utime(path, (then, then))
    return out


def test_a_report_of_the_first_release_is_refreshed_in_place(first_release):
    assert not save_report(report("new"), first_release).notices
    assert all("new" in (first_release / name).read_text() for name in TEXTS)
    assert not list(first_release.glob("figures/head-to-head*"))


@pytest.mark.parametrize("name", ["index.html", "leaderboard.tex", "figures/head-to-head.svg"])
def test_what_was_edited_in_such_a_report_is_kept(first_release, name):
    edited = (first_release / name).read_text() + "edited"
    (first_release / name).write_text(edited)
    for _ in range(2):
        save_report(report("new"), first_release)
    assert (first_release / name).read_text() == edited


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("os.abort()", "the renderer ended with"),
        ("raise ValueError('no room')", "no room"),
        ("time.sleep(600)", "it took over"),
    ],
)
def test_a_figure_that_cannot_be_rendered_costs_no_other(
    stand_in, tmp_path, monkeypatch, fault, reason
):
    stand_in(figure=fault)
    if "sleep" in fault:
        monkeypatch.setattr(renderer, "_TIMEOUT", 3)
    saved = save_report(report(), tmp_path)
    (notice,) = saved.notices
    assert "gap-time" in notice and reason in notice and notice in saved.page.read_text()
    assert linked(tmp_path / "leaderboard.md") == {
        "figures/mse-rate.svg",
        "figures/head-to-head.svg",
    }
    assert reason in (tmp_path / "leaderboard.md").read_text()


@pytest.mark.parametrize("fault, children", [("pass", 1), ("os.abort()", 2)])
def test_one_child_renders_everything_until_it_dies(stand_in, tmp_path, fault, children):
    starts = stand_in(figure=fault)
    save_report(report(), tmp_path)
    assert len(starts.read_text()) == children


def test_a_figure_that_cannot_be_built_costs_no_other(stand_in, tmp_path, monkeypatch):
    stand_in()
    report().save(tmp_path)
    monkeypatch.setattr(result_figures, "head_to_head", lambda *given: 1 / 0)
    made, said = report(), "head-to-head was left out: ZeroDivisionError"
    with pytest.warns(UserWarning, match=said):
        page = made.save(tmp_path).read_text()
    assert said in page and said in made.markdown() and said in made._repr_html_()
    assert {path.stem for path in tmp_path.glob("figures/*")} == FIGURES - {"head-to-head"}


def test_without_its_script_the_page_has_pictures(stand_in, tmp_path):
    stand_in(script="os.abort()")
    saved = save_report(report(), tmp_path)
    assert "still pictures" in saved.notices[0]
    assert saved.page.read_text().count("<img") == len(FIGURES)


def test_with_no_renderer_there_are_still_a_page_and_tables(stand_in, tmp_path, monkeypatch):
    stand_in()
    monkeypatch.setattr(renderer, "_COMMAND", [str(tmp_path / "absent")])
    saved = save_report(report(), tmp_path / "out")
    assert {path.name for path in tmp_path.glob("out/*")} == {*TEXTS, MANIFEST}
    assert "could not start" in saved.notices[0] and "<figure" not in saved.page.read_text()


def test_a_real_abort_is_an_exception():
    figure = Figure({"title": "\b", "data": {"values": [{}]}, "mark": "point"}, "")
    with pytest.raises(RuntimeError, match="cannot be drawn"):
        figure._repr_svg_()


def test_any_label_is_drawn(tmp_path):
    assert not save_report(report(*HARD_LABELS), tmp_path).notices
    for name in FIGURES:
        drawn = texts((tmp_path / "figures" / f"{name}.svg").read_text())
        assert set(drawn) >= set(HARD_LABELS.values())
    assert texts((tmp_path / "figures/gap-time.svg").read_text()).count(r"\x08eta") == 2


def test_a_label_that_the_terminal_cannot_encode(stand_in, tmp_path, monkeypatch):
    stand_in()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    monkeypatch.setattr("csbench.runner.results.load", lambda _: report("λ").results)
    assert main(["report", str(tmp_path)]) == 0
    assert "λ" in (tmp_path / "index.html").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="The limits are Linux's.")
@pytest.mark.parametrize("limit", ["exec <&-", "ulimit -v 16000000"])
def test_a_report_under_a_schedulers_limits(tmp_path, limit):
    command = [sys.executable, "-m", "csbench", "report", STORED, "--out", tmp_path]
    done = subprocess.run(
        ["sh", "-c", f'{limit}; exec "$@"', "sh", *command], capture_output=True, text=True
    )
    assert done.returncode == 0 and {path.name for path in tmp_path.iterdir()} >= TEXTS
    has_figures = bool(linked(tmp_path / "leaderboard.md"))
    assert has_figures or ("ulimit" in limit and "ulimit -v" in done.stdout)
