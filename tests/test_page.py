"""The page in a real browser, with no network."""

import shutil

import numpy as np
import pytest
from support import HARD_LABELS, experiment, run, synthetic

import csbench as cs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed.")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    def broken(problem):
        raise RuntimeError("</script><b>x</b>")

    algorithms = ["gamp", "lasso", "genie", {"name": broken, "label": "<b>x</b>"}]
    results = run(experiment(algorithms, n=300, trials=3, rate=[0.18, 0.5], gamma_db=[20, 60]))
    address = cs.Report(results).save(tmp_path_factory.mktemp("page")).as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        page, trouble = browser.new_context(offline=True).new_page(), []
        page.on(
            "console",
            lambda message: trouble.append(message.text) if message.type == "error" else None,
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request",
            lambda request: trouble.append(request.url) if request.url != address else None,
        )
        page.goto(address)
        page.wait_for_selector("body[data-drawn]")
        page.set_default_timeout(15_000)
        yield page
        browser.close()
    assert not trouble


def test_every_chart_is_drawn(page):
    assert page.locator("figure svg.marks").count() == page.locator("figure").count() == 6
    assert page.locator("#mse-noise .mark-symbol.role-mark path").count() == 6  # none that failed


def test_labels_and_messages_stay_text(page):
    assert page.locator("b").count() == 0
    assert "RuntimeError: </script><b>x</b>" in page.inner_text("#failures summary")


def test_the_table_sorts_and_switches_region(page):
    def names():
        return page.locator(".board:not([hidden]) td:nth-child(2)").all_inner_texts()

    assert names()[0] == "gamp"
    gap = page.locator(".board:not([hidden]) button", has_text="gap")
    gap.click()
    assert names() == ["genie", "gamp", "lasso", "<b>x</b>"]
    gap.click()
    assert names()[0] == "<b>x</b>"
    overall = page.inner_text(".board:not([hidden])")
    page.select_option("#scope", "Region 3")
    assert page.inner_text(".board:not([hidden])") != overall


def test_a_selector_changes_the_chart(page):
    for rate in ("0.5", "0.18"):
        page.select_option("#mse-noise select", label=f"rate {rate}, N = 300")
        page.wait_for_selector(f"#mse-noise .role-title-subtitle:has-text('rate {rate},')")


def test_the_legend_toggles_and_marks_have_tooltips(page):
    page.locator("#mse-rate .mark-symbol.role-mark path").last.hover(force=True)
    page.wait_for_selector("#vg-tooltip-element.visible:has-text('MSE (dB)')")
    page.locator("#mse-rate .role-legend-label", has_text="gamp").click(force=True)
    page.wait_for_selector("#mse-rate .mark-symbol.role-mark path[opacity='0.08']")


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390")


def test_any_label_is_drawn_and_a_broken_chart_costs_no_other(page, tmp_path):
    scatter = np.random.default_rng(0).lognormal(0, 0.2, (3, 10))
    report = cs.Report(synthetic({name: scatter * (k + 1) for k, name in enumerate(HARD_LABELS)}))
    report.figures["gap-time"].spec["layer"][0]["transform"] = [{"filter": "("}]
    with pytest.warns(UserWarning, match="gap-time"):
        address = report.save(tmp_path).as_uri()
    other = page.context.new_page()
    other.goto(address)
    other.wait_for_selector("body[data-drawn]")
    assert "was left out" in other.inner_text("#gap-time")
    for name in ("mse-rate", "head-to-head"):
        assert set(other.locator(f"#{name} text").all_text_contents()) >= set(HARD_LABELS.values())
    assert other.locator("#mse-rate .mark-symbol.role-mark path").count() == 3 * len(HARD_LABELS)
