"""The first page: what is running, and a picture of each recent study."""

from contextlib import closing

import pytest

import worldlab
from tests.support import oscillator
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import seeds, track
from worldlab.db import studies
from worldlab.db.engine.migrate import open_existing
from worldlab.db.read import lookup, study_results

pytestmark = pytest.mark.slow


def values(page, key):
    return sorted(page.marks(key)["value"])


def test_a_script_has_its_held_out_curve_or_its_result_and_a_running_one_is_there_too():
    seeds([1, 2, 6], study="scored")
    for seed in (0, 1):
        curves = {"epoch": [0, 1], "loss": [9, 8], "dev/error": [4 + seed, 2 + seed]}
        track("trained", seed=seed, curves=curves)
    with worldlab.track("live", name="still going") as run:
        run.log({"loss": 7})
        run.flush()
        page = Page("overview")
    assert "still going" in page.text("running") and values(page, "study-0") == [7]
    assert values(page, "study-1") == [2.5, 4.5] and values(page, "study-2") == [1, 2, 6]
    assert "Nothing is running" in page.redraw().text("running")


def test_every_study_is_on_some_page_and_only_its_latest_runs_are_read(monkeypatch):
    for index in range(30):
        seeds([index], {"index": index}, study="study 0")
    for index in range(1, 13):
        track(f"study {index}")
    page = Page("overview")
    assert "1 to 6 of 13" in page.text() and "study 12" in page.text("study-0")
    page.click("Next")
    read, rows = [], lookup.rows
    monkeypatch.setattr(study_results.lookup, "rows", lambda *a: read.append(rows(*a)) or read[-1])
    assert "study 0" in page.click("Next").text("study-0") and max(map(len, read)) <= 20
    assert values(page, "study-0") == list(range(22, 30)) and "Only 8 recent" in page.text()


def test_an_experiment_has_its_leading_result(full):
    with closing(open_existing()) as database, database.read() as connection:
        number, place = divmod(studies.names(connection).index("open-loop"), 6)
    page, key = Page(f"overview?page={number + 1}"), f"study-{place}"
    where = "study = 'open-loop' AND metric = 'nmse' AND condition = '' AND level = 4"
    stored = sorted(value for (value,) in ask(full, f"SELECT value FROM v_results WHERE {where}"))
    assert values(page, key) == pytest.approx(stored)


def test_the_latest_study_of_every_test_has_its_card_and_an_earlier_one_leads_to_its_own():
    config = {"learned.updates": 0, "windows": 20, "permanence.context": 99}
    data = oscillator.episodes()
    for study, model in (("early", oscillator.Exact()), ("late", oscillator.Copies())):
        worldlab.evaluate("all", model, data=data, config=config, study=study)
    page = Page("overview")
    (cells,) = (each for each in page.chart("study-0")[1] if "link" in each)
    assert cells[["row", "test", "verdict"]].values.tolist() == [["Copies", "open-loop", "fails"]]
    assert "Copies uses its actions" in Page(cells.link.item()).text("evidence")
    assert "(report-card?study=early)" in page.text("study-1")
    assert "Exact" in set(page.marks("study-1")["label"])
