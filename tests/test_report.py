import io
import json
import re
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from support import BINARY, DATA, SMALL_TOML, SPARSE, experiment, run, synthetic, texts

import csbench as cs
from csbench.report import bound_curves, tables
from csbench.report.terminal import show_leaderboard
from csbench.theory.system import System

SCATTER = np.random.default_rng(0).lognormal(0, 0.2, (3, 10))
AWKWARD = ["<b>x</b>", "</script>", "=1+1", "a|b", "a_b%", "\\end{tabular}$"]


def fails(problem):
    raise RuntimeError("</script><b>x</b>")


def test_a_run_ends_with_its_report(cli, write, tmp_path):
    path = write(
        "e.toml",
        SMALL_TOML.replace("= 30", "= [20, 60]") + 'algorithms = ["gamp", "lasso", "genie"]',
    )
    assert cli("run", path, "--out", "out")[0] == 0
    out = tmp_path / "out"
    figures = {"mse-noise", "mse-rate", "regions", "gap-maps", "gap-time", "head-to-head"}
    assert {file.name for file in (out / "figures").iterdir()} == {
        f"{n}.{e}" for n in figures for e in ("svg", "pdf")
    }
    assert (out / "figures/regions.pdf").read_bytes().startswith(b"%PDF")
    expected = cs.leaderboard(cs.load(out))
    assert pd.read_csv(out / "leaderboard.csv")["gap_db"].tolist() == pytest.approx(
        expected["gap_db"].tolist(), rel=1e-5
    )
    assert f"{expected['gap_db'][0]:.2f}" in (out / "leaderboard.md").read_text()
    assert f"csbench run {path} --trials 2 --n 100" in (out / "index.html").read_text()

    assert cli("report", "out", "--out", "other", "--rate", 0.7)[0] == 0
    assert "rate 0.7, N = 100" in texts((tmp_path / "other/figures/mse-noise.svg").read_text())


EDGE_CASES = {
    "one of everything": (lambda: experiment("gamp", trials=1, rate=0.5), "One trial"),
    "no noise": (
        lambda: experiment(["gamp", "lmmse"], gamma_db=[20, np.inf]),
        "recovers the signal",
    ),
    "only no noise": (
        lambda: experiment(["gamp"], prior=BINARY, gamma_db=np.inf),
        "recovers the signal",
    ),
    "all failed": (lambda: experiment([fails]), "no winner"),
    "all skipped": (lambda: experiment(["exact-mmse"]), "Use gamp"),
    "only an oracle": (lambda: experiment(["genie"]), "no winner"),
    "several sizes": (lambda: experiment(["exact-mmse", "lmmse"], n=[9, 50]), "Gap by N"),
    "blocks": (lambda: experiment(["gamp"], prior=cs.KBlockSparse(5, 2)), "replica MMSE"),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_unusual_runs_give_a_sensible_report(case, tmp_path, capfd):
    make, expected = EDGE_CASES[case]
    cs.Report(run(make())).save(tmp_path)
    written = (tmp_path / "leaderboard.md").read_text()
    assert "left out" not in written
    assert expected in written and not re.search(r"\bnan\b", written)
    for figure in tmp_path.glob("figures/*.svg"):
        assert not re.search("NaN|undefined|Infinity", figure.read_text())
    assert "ERROR" not in capfd.readouterr().err


def test_without_a_bound_no_theory_is_drawn(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).standard_normal((70, 100)))
    report = cs.Report(run(experiment(["gamp"], matrix=tmp_path / "a.npy", gamma_db=[10, 20])))
    assert "the genie" in report.headline and any("no bound" in note for note in report.notes)
    assert "regions" not in report.figures and "MMSE" not in texts(report.figures["mse-rate"].svg)


def test_thirty_algorithms_each_keep_a_look_of_their_own():
    report = cs.Report(synthetic({f"solver {k}": SCATTER * (30 - k) for k in range(30)}))
    looks = []
    for name in ("mse-rate", "gap-time"):
        encoding = report.figures[name].spec["layer"][-1]["encoding"]
        colour, shape = encoding["color"]["scale"], encoding["shape"]["scale"]
        looks.append(
            dict(
                zip(
                    colour["domain"], zip(colour["range"], shape["range"], strict=True), strict=True
                )
            )
        )
        assert {f"solver {k}" for k in range(30)} <= set(texts(report.figures[name].svg))
    assert looks[0] == looks[1] and len(set(looks[0].values())) == 30
    assert report.headline.startswith("solver 29 ranks first")


def test_labels_stay_text_in_every_format(tmp_path):
    report = cs.Report(synthetic(dict.fromkeys(AWKWARD, SCATTER)))
    page = report.save(tmp_path).read_text()
    assert "<b>x" not in page + report._repr_html_()
    assert page.count("</script>") == len(report.figures) + 2
    assert set(AWKWARD) <= set(texts(report.figures["mse-rate"].svg))
    assert "'=1+1" in pd.read_csv(tmp_path / "leaderboard.csv")["algorithm"].tolist()

    from markdown_it import MarkdownIt

    rendered = MarkdownIt().enable("table").render(report.markdown())
    cells = ElementTree.fromstring(f"<div>{rendered}</div>").iterfind(".//tbody/tr/td[2]")
    assert [cell.text for cell in cells] == AWKWARD
    latex = report.latex()
    assert latex.count("\\end{tabular}") == 1
    assert (
        r"a\_b\%" in latex and r"a\textbar{}b" in latex and r"\textless{}b\textgreater{}" in latex
    )


@pytest.mark.parametrize("text", ["# a", "- a", "1. a", "> a", "[a](b)", "a\n\nb"])
def test_text_cannot_start_a_markdown_block(text):
    from markdown_it import MarkdownIt

    (paragraph,) = ElementTree.fromstring(
        f"<div>{MarkdownIt().render(tables.markdown_text(text))}</div>"
    )
    assert (paragraph.tag, paragraph.text) == ("p", " ".join(text.split()))


def test_its_size_does_not_grow_with_the_trials(tmp_path):
    sizes = []
    for trials in (10, 2000):
        mse = np.random.default_rng(0).lognormal(0, 0.2, (3, trials))
        report = cs.Report(synthetic({"a": mse, "b": 2 * mse}))
        sizes.append(
            len(json.dumps([figure.spec for figure in report.figures.values()]) + report.markdown())
        )
    assert sizes[1] < 1.05 * sizes[0]


def test_a_jump_is_drawn_upright_at_its_threshold():
    curves = bound_curves.curves(
        System.of(SPARSE), False, [0], 0.12, 0.25, lambda line, x: (x, 1e-6)
    )
    edges = cs.thresholds(SPARSE, 1e-6)
    for name, edge in (("MMSE", edges.low_noise), ("BP prediction", edges.bp)):
        x, mse_db = curves.loc[curves["curve"] == name, ["x", "mse_db"]].to_numpy().T
        drop = np.diff(mse_db).argmin()
        assert mse_db[drop] - mse_db[drop + 1] > 40
        assert x[drop] <= edge <= x[drop + 1] < x[drop] + 1e-6


def test_folders_merge_unless_they_differ(tmp_path):
    run(experiment(["lmmse"]), tmp_path / "a")
    run(experiment(["genie", "lmmse"], trials=3), tmp_path / "b")
    assert cs.load(tmp_path / "a", tmp_path / "b").groupby("algorithm").size().tolist() == [6, 6]
    run(experiment(["lmmse"], seed=1), tmp_path / "seed")
    run(experiment([{"name": "genie", "label": "lmmse"}]), tmp_path / "code")
    for other, cause in (("seed", "the seed is 0 in one and 1"), ("code", "other code")):
        with pytest.raises(cs.InputError, match=cause):
            cs.load(tmp_path / "a", tmp_path / other)


def test_theory_figures_need_no_run(cli, tmp_path):
    assert cli("figures", "--sparsity", 0.1, "--out", "theory")[0] == 0
    assert {"0", "1", "2", "3", "4", "BP threshold"} <= set(
        texts((tmp_path / "theory/regions.svg").read_text())
    )
    assert len(list((tmp_path / "theory").glob("*.pdf"))) == 3
    assert set(cs.theory_figures(BINARY)) == {"regions", "mmse"}
    assert "MMSE (dB)" in texts(cs.theory_figures(cs.KBlockSparse(4, 2))["mmse"].svg)


@pytest.mark.parametrize("width", [40, 80])
def test_a_narrow_terminal_cuts_no_number(width):
    report = cs.Report(cs.load(DATA / "run-format-2"))
    console = Console(width=width, record=True, file=io.StringIO())
    show_leaderboard(report, console)
    shown = console.export_text().split()
    for column in (column for table in report.tables().values() for column in table):
        assert column.numbers is None or set(" ".join(column.cells).split()) <= set(shown)
