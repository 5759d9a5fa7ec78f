"""The page and the report of an experiment that only declares its plots."""

import gzip
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import ask, result, store
from tests.support.oscillator import Copies, drawn, energy
from worldlab import Plot
from worldlab.core.experiments import registry
from worldlab.dashboard.experiment_pages import links

pytestmark = pytest.mark.slow

SHORT = {"learned": {"updates": 0}, "windows": 20}


def test_a_model_of_frames_has_curves_marks_and_films_on_its_page_and_in_the_report(db, cli):
    data, config = oscillator.episodes(drawn), SHORT | {"horizon": 3}
    worldlab.evaluate("open-loop", Copies(), data=data, seeds=[0, 1], config=config)
    page = Page("open-loop?condition=x")
    rows = "WHERE metric = 'nmse' AND condition = 'x'"
    _, (band, means, *_) = page.chart("plot-1-0")
    for shown, query in (
        (band["value"], f"min FROM v_seed_summary {rows}"),
        (band["top"], f"max FROM v_seed_summary {rows}"),
        (means["value"], f"mean FROM v_seed_summary {rows}"),
        (page.marks("plot-2-0")["value"], f"value FROM v_unit_results {rows} AND level = 3"),
    ):
        assert sorted(shown) == pytest.approx(
            sorted(value for (value,) in ask(db, f"SELECT {query}"))
        )
    assert {"Copies/floor (oracle)", "no-change (oracle)"} < set(page.marks("plot-0-0")["label"])
    assert "true | Copies" in page.text() and "coverage_90 of Copies" in page.text()
    page.widget("select_slider", "observations").set_value(3)
    assert "true\nCopies" in page.redraw().text()
    assert len(Page("datasets?dataset=oscillator&episode=0003").marks("stream")) == 40

    if db.endswith(".db"):
        cli("report", "open-loop", "--out", "report")
        assert {".gif", ".pdf", ".svg"} < {file.suffix for file in Path("report").rglob("*")}
        cli("report", "open-loop", "--out", "report", "--check")


def test_each_diagnostic_on_episodes_has_its_page():
    data, model = oscillator.episodes(), oscillator.Rotated()
    for name, config in {
        "probe": {},
        "permanence": SHORT,
        "constraints": SHORT | {"invariant": energy},
    }.items():
        worldlab.evaluate(name, model, data=data, config=config)
        page = Page(name)
        assert not page.app.error and "Rotated" in " ".join(page.marks(page.charts()[0])["label"])


def test_a_plugins_experiment_gets_a_chart_of_each_metric(cli):
    cli("run", "toy", "--seeds", "0,1")
    assert sorted(Page("experiment?experiment=toy").marks("plot-0-0")["value"]) == [6, 12]


def declare(monkeypatch, name, **changes):
    """Have an experiment be another version of itself."""
    load = registry.load
    changed = replace(load(name), **changes)
    monkeypatch.setattr(registry, "load", lambda n, *keys: changed if n == name else load(n, *keys))


def test_a_plugin_has_its_own_page_and_neither_a_broken_nor_a_slow_one_is_imported(
    cli, monkeypatch
):
    Path("odd-1.dist-info").mkdir()
    Path("odd-1.dist-info/METADATA").write_text("Name: odd\nVersion: 1\n")
    entries = "broken = broken_plugin:E\nruns = broken_plugin:E\nA/b = broken_plugin:E\n"
    Path("odd-1.dist-info/entry_points.txt").write_text(f"[worldlab.experiments]\n{entries}")
    Path("broken_plugin.py").write_text("open('imported', 'w').close()\n1 / 0")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(registry, "_entries", registry._entries.__wrapped__)
    cli("run", "toy", "--seeds", "0,1")
    assert "toy" in Page("overview").text() and not Path("imported").exists()
    assert sorted(Page("toy").marks("plot-0-0")["value"]) == [6, 12]
    for name in ("broken", "runs", "A/b"):
        assert f"{name!r} failed to load" in Page(links.pages()[name]).text()
    assert len(Page("runs").table("rows")) == 2 and "broken_plugin" not in sys.modules


def test_a_sweep_counts_its_points_and_a_band_is_as_wide_as_the_runs_own_setting(
    database, monkeypatch
):
    plots = [
        Plot("Along", "sweep", "loss", "horizon", reference=("absent", "mark")),
        Plot("Signed", "units", "signed", tolerance="scale"),
    ]
    declare(monkeypatch, "toy", plots=plots)
    for seed in (0, 1):
        along = [result(1, axis="horizon", level=k, n=n) for k, n in ((1, 9), (2, 4 + seed))]
        units = [result(-3, metric="signed", unit="a"), result(7, metric="signed", unit="b")]
        store(database, along + units, seed, config={"scale": 0.25})
    page = Page("toy")
    assert "n at each horizon, over all seeds. 1: 18 · 2: 9" in page.text()
    assert not any("name" in layer for layer in page.chart("plot-0-0")[1])
    _, (marks, *others) = page.chart("plot-1-0")
    assert sorted(marks["value"]) == [-3, -3, 7, 7]
    assert any(np.array_equal(layer.to_numpy(), [[-0.25, 0.25]]) for layer in others)


def test_a_run_of_another_version_keeps_its_charts_and_gets_no_verdict(cli, monkeypatch):
    released = Path(__file__).parents[2] / "migrations/released/0001.db.gz"
    Path("old.db").write_bytes(gzip.decompress(released.read_bytes()))
    monkeypatch.setenv("WORLDLAB_DB", "old.db")
    cli("db", "upgrade")
    assert "as designed" in cli("claims", "slopes", "--format=csv").out
    plots = [Plot("Slopes", "seeds", "action_slope", reference=("slope_mark", "mark"))]
    declare(monkeypatch, "intervention", plots=plots, config=registry.load("toy").config)

    page = Page("intervention?study=slopes")
    for text in (page.text(), cli("claims", "slopes", "--format=csv").out):
        assert "another version" in text and "predicts interventions" not in text
    assert len(page.charts("Slopes")) == 1 and not page.charts("action_slope")
    assert page.charts("action_slope by coupling") and page.charts("interventional_mse")


def test_the_form_queues_a_run_on_stored_episodes(cli):
    cli("data", "collect", "CartPole-v1", "--episodes", "30")
    page = Page("queue?experiment=open-loop")
    page.widget("selectbox", "dataset").set_value("CartPole-v1")
    page.widget("button", "Queue the runs").click()
    assert not page.redraw().app.error
    assert ask(None, "SELECT status, dataset FROM v_runs") == [("queued", "CartPole-v1")]
