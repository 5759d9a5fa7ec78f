"""What people do, click by click."""

import csv
import io
import re
import zipfile

import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask
from tests.support.pages import cells, download, drawn, marks, tick
from tests.support.programs import until

pytestmark = pytest.mark.slow


def address(page):
    return page.url.split("/", 3)[3]


def test_filter_select_compare_download_and_reopen_the_link(visit):
    page = visit("runs?study=demo-tracked&sort=config.lr")
    page.get_by_role("textbox", name="Filter").fill("batch = 32 and lr > 0.01 and seed = 0")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 runs.")).to_be_visible()
    for row in (0, 1):
        tick(drawn(page), row)
        expect(page.get_by_text(f"Compare {row + 1} selected")).to_be_visible()
    visit(address(page)).get_by_text("Compare 2 selected").click()

    expect(page.locator(".st-key-fairness")).to_contain_text(
        re.compile("^Fair.*not enforced", re.S)
    )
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


def test_a_selection_stays_with_its_run_when_others_arrive_and_pages_turn(visit):
    for index in range(52):
        (run := worldlab.track("paged", {"index": index})).finish()
    page = visit("runs?study=paged")
    tick(page, 0)
    until(lambda: drawn(page) and run.id in page.url)
    worldlab.track("paged", {"index": 52}).finish()
    expect(page.get_by_text("53 runs; these are 1 to 50")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("these are 51 to 53")).to_be_visible()
    tick(drawn(page), 2)
    expect(page.get_by_text("Compare 2 selected")).to_be_visible()
    assert run.id in page.url and worldlab.open().runs(where="index = 0").run_id[0] in page.url


def test_ten_long_curves_draw_and_export_with_their_one_spike(visit):
    for seed in range(10):
        with worldlab.track("long", seed=seed) as run:
            for step in range(100_000):
                run.log({"optim.lr": 99.0 if (seed, step) == (3, 54_321) else step % 7 + 1.0}, step)
    page = visit("compare?study=long")
    expect(marks(page, "curves", "mean of 10 runs").first).to_be_attached()
    packed = zipfile.ZipFile(io.BytesIO(download(page, "Export", page.locator(".st-key-curves"))))
    rows = list(csv.DictReader(io.StringIO(packed.read("data.csv").decode())))
    assert len(rows) < 2000 and [r["step"] for r in rows if float(r["high"]) == 99] == ["54321"]
    assert packed.read("chart.pdf").startswith(b"%PDF") and b"optim.lr" in packed.read("chart.svg")


def test_a_run_is_submitted_ticked_and_cancelled(visit):
    page = visit("queue?experiment=intervention")
    page.get_by_role("textbox", name="Study").fill("queued by hand")
    page.get_by_role("button", name="Queue the runs").click()
    expect(page.get_by_text("queued 1 run")).to_be_visible()
    tick(visit("queue"), 0)
    page.get_by_role("button", name="Cancel").click()
    state = "SELECT status FROM v_runs WHERE study = 'queued by hand'"
    until(lambda: ask(None, state) == [("cancelled",)])


def test_a_query_is_typed_run_and_downloaded_from_its_link(visit):
    page = visit("tables?tab=SQL+console")
    page.get_by_role("textbox", name="Query").fill("SELECT 'probe' AS a_b")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(cells(page, "answer")).to_have_text(["probe"])
    assert rb"a\_b" in download(visit(address(page)), "LaTeX")
