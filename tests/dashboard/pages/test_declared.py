"""The page and the report of an experiment that only declares its plots."""

from pathlib import Path

import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import ask
from tests.support.oscillator import Copies, drawn, energy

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
        assert not page.app.error and "Rotated" in " ".join(page.marks("plot-0-0")["label"])


def test_a_plugins_experiment_gets_a_chart_of_each_metric(cli):
    cli("run", "toy", "--seeds", "0,1")
    assert sorted(Page("experiment?experiment=toy").marks("plot-0-0")["value"]) == [6, 12]


def test_the_form_queues_a_run_on_stored_episodes(cli):
    cli("data", "collect", "CartPole-v1", "--episodes", "30")
    page = Page("queue?experiment=open-loop")
    page.widget("selectbox", "dataset").set_value("CartPole-v1")
    page.widget("button", "Queue the runs").click()
    assert not page.redraw().app.error
    assert ask(None, "SELECT status, dataset FROM v_runs") == [("queued", "CartPole-v1")]
