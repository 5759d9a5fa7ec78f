"""What people do, click by click."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask
from tests.support.pages import cells, drawn, marks, tick
from tests.support.programs import until

pytestmark = pytest.mark.slow


def download(page, name, within=None):
    with page.expect_download() as started:
        (within or page).get_by_role("button", name=name).click()
    return Path(started.value.path()).read_bytes()


def address(page):
    return page.url.split("/", 3)[3]


def test_filter_select_compare_download_and_reopen_the_link(full, visit):
    page = visit("runs?study=demo-tracked&sort=config.lr")
    page.get_by_role("textbox", name="Filter").fill("batch = 32 and lr > 0.01 and seed = 0")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 runs.")).to_be_visible()
    for row in (0, 1):
        tick(drawn(page), row)
        expect(page.get_by_text(f"Compare {row + 1} selected")).to_be_visible()
    visit(address(page)).get_by_text("Compare 2 selected").click()

    expect(page.locator(".st-key-fairness")).to_contain_text("Fair, by their scripts' word")
    expect(marks(page, "seeds", "seed:")).to_have_count(6)
    expect(cells(page, "differs")).to_have_count(4)
    latex = download(drawn(page), "LaTeX").decode()
    where = {"batch": 32, "lr": [0.03, 0.1]}
    assert latex == worldlab.open().table("demo-tracked", "nmse", where=where).to_latex()

    visit(address(page)).get_by_role("combobox", name="Metric").click()
    page.get_by_role("option", name="min(loss)").click()
    page.wait_for_url(lambda url: "metric=min" in url)
    until(lambda: b"min(loss)" in download(drawn(page), "LaTeX"))
    changed = download(page, "LaTeX")
    assert download(visit(address(page)), "LaTeX") == changed


def test_an_unfair_pair_is_flagged_and_its_surfaces_are_paired(full, visit):
    page = visit("compare?study=sensor-consistency&metric=nmmse · test · A")
    expect(page.locator(".st-key-fairness")).to_contain_text("Channels read at test time differ")
    expect(marks(page, "units", "unit").first).to_be_attached()
    packed = zipfile.ZipFile(io.BytesIO(download(page, "Export", page.locator(".st-key-units"))))
    found = {
        row["unit"]: float(row["value"])
        for row in csv.DictReader(io.StringIO(packed.read("data.csv").decode()))
    }
    expected = ask(
        full,
        "SELECT unit, 2 * avg(CASE method WHEN 'accel' THEN value ELSE -value END) "
        "FROM v_unit_results WHERE metric = 'nmmse' AND condition = 'A' GROUP BY unit",
    )
    assert found == pytest.approx(dict(expected))


def test_a_selection_stays_with_its_run_when_others_arrive_and_pages_turn(visit):
    for index in range(52):
        (run := worldlab.track("s", {"index": index})).finish()
    page = visit("runs")
    tick(page, 0)
    until(lambda: drawn(page) and run.id in page.url)
    worldlab.track("s", {"index": 52}).finish()
    expect(page.get_by_text("53 runs; these are 1 to 50")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("these are 51 to 53")).to_be_visible()
    tick(drawn(page), 2)
    expect(page.get_by_text("Compare 2 selected")).to_be_visible()
    assert run.id in page.url and worldlab.open().runs(where="index = 0").run_id[0] in page.url


def test_grouping_takes_every_seed_and_never_only_those_that_pass_the_filter(db, visit):
    for lr, values in ((1, [1, 3]), (2, [0.5, np.nan]), (3, [1, 1.5])):
        for seed, value in enumerate(values):
            with worldlab.track("s", {"lr": lr}, seed=seed) as run:
                run.result("loss", value)
    found = cells(visit("runs?group=true&where=loss<2&sort=score.loss"), "rows")
    means = ["1.25 ± 0.35 (n=2)", "2 ± 1.4 (n=2)", "not finite in 1 of 2"]
    expect(found.filter(has_text="n=").or_(found.filter(has_text="finite"))).to_have_text(means)


def test_ten_long_curves_draw_and_export_with_their_one_spike(db, visit):
    for seed in range(10):
        with worldlab.track("s", seed=seed) as run:
            for step in range(100_000):
                run.log({"optim.lr": 99.0 if (seed, step) == (3, 54_321) else step % 7 + 1.0}, step)
    page = visit("compare")
    expect(marks(page, "curves", "mean of 10 runs").first).to_be_attached()
    packed = zipfile.ZipFile(io.BytesIO(download(page, "Export", page.locator(".st-key-curves"))))
    rows = list(csv.DictReader(io.StringIO(packed.read("data.csv").decode())))
    assert len(rows) < 2000 and [r["step"] for r in rows if float(r["high"]) == 99] == ["54321"]
    assert packed.read("chart.pdf").startswith(b"%PDF") and b"optim.lr" in packed.read("chart.svg")


def test_a_running_scripts_curve_grows(visit):
    with worldlab.track("s") as run:
        run.log({"loss": 3})
        run.flush()
        page = visit("run")
        run.log({"loss": 3})
        expect(marks(page, "curve-0", "step: 1")).to_be_attached()


def test_runs_are_submitted_cancelled_retried_and_archived(database, db, visit):
    page = visit("queue?experiment=intervention")
    for value, outcome in (("many", "cannot take"), ("100", "queued 1 run")):
        page.get_by_role("textbox", name="units").fill(value)
        page.get_by_role("button", name="Queue the runs").click()
        expect(page.get_by_text(outcome)).to_be_visible()
    assert ask(db, "SELECT value_number FROM v_params WHERE name = 'units'") == [(100,)]
    for view, button, state in [
        ("running and queued", "Cancel", ("cancelled", 0)),
        ("ended badly", "Retry", ("queued", 0)),
        ("running and queued", "Archive", ("queued", 1)),
    ]:
        tick(visit(f"queue?show={view}"), 0)
        page.get_by_role("button", name=button).click()
        until(lambda s=state: ask(db, "SELECT status, archived FROM v_runs") == [s])


def test_the_console_answers_saves_and_downloads_but_never_as_a_privileged_role(
    cli, db, visit, monkeypatch
):
    cli("submit", "toy")
    if "://" in db:
        monkeypatch.setenv("WORLDLAB_READER_PASSWORD", "r")
        cli("db", "reader")
        monkeypatch.setenv("WORLDLAB_READER", "worldlab_reader")
    page = visit("tables?tab=SQL+console")
    page.get_by_role("textbox", name="Query").fill("SELECT study AS a_b FROM v_runs")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(cells(page, "answer")).to_have_text(["toy"])
    assert rb"a\_b" in download(visit(address(page)), "LaTeX")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("textbox", name="Name").fill("mine")
    page.get_by_role("button", name="Save the query").click()
    expect(page.get_by_text("Saved as mine")).to_be_visible()
    assert "toy" in cli("sql", "--named", "mine").out


def test_the_console_refuses_a_superuser(full_postgresql, visit, monkeypatch):
    monkeypatch.setenv("WORLDLAB_DB", full_postgresql)
    page = visit("tables?tab=SQL+console&sql=SELECT+1")
    expect(page.get_by_text("Queries are refused here")).to_be_visible()
    expect(cells(page, "answer")).to_have_count(0)
