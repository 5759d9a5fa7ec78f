"""What people do, click by click."""

import csv
import io
import re
import zipfile

import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.pages import cells, choose, download, drawn, marks, tick
from tests.support.programs import until

pytestmark = pytest.mark.slow


def test_filter_select_reopen_the_link_compare_and_download(visit):
    page = visit("runs?study=demo-tracked&sort=config.lr")
    page.get_by_role("textbox", name="Filter").fill("batch = 32 and lr > 0.01 and seed = 0")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 runs.")).to_be_visible()
    for row in (0, 1):
        tick(drawn(page), row)
        expect(page.get_by_text(f"Compare {row + 1} selected")).to_be_visible()
    page.reload()
    drawn(page).get_by_text("Compare 2 selected").click()

    expect(page.locator(".st-key-fairness")).to_contain_text(
        re.compile("^Fair.*not enforced", re.S)
    )
    expect(marks(page, "seeds", "seed:")).to_have_count(6)
    expect(cells(page, "differs")).to_have_count(4)
    latex = download(drawn(page), "LaTeX").decode()
    where = {"batch": 32, "lr": [0.03, 0.1]}
    assert latex == worldlab.open().table("demo-tracked", "nmse", where=where).to_latex()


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
            for step in range(10_000):
                run.log({"optim.lr": 99.0 if (seed, step) == (3, 5_432) else step % 7 + 1.0}, step)
    page = visit("compare?study=long")
    expect(marks(page, "curves", "mean of 10 runs").first).to_be_attached()
    packed = zipfile.ZipFile(io.BytesIO(download(page, "Export", page.locator(".st-key-curves"))))
    rows = list(csv.DictReader(io.StringIO(packed.read("data.csv").decode())))
    assert len(rows) < 2000 and [r["step"] for r in rows if float(r["high"]) == 99] == ["5432"]
    assert packed.read("chart.pdf").startswith(b"%PDF") and b"optim.lr" in packed.read("chart.svg")


def test_an_empty_queue_shows_its_form_and_a_preset_leaves_what_was_typed(visit):
    page = visit("queue?experiment=intervention&where=seed=99")
    expect(box := page.get_by_role("textbox", name="Study")).to_be_in_viewport()
    box.fill("queued by hand")
    page.get_by_role("textbox", name="Seeds").fill("99")
    choose(page, "Preset", "quick")
    page.wait_for_url(re.compile("preset=quick"))
    drawn(page).get_by_role("button", name="Queue the runs").click()
    expect(page.get_by_text("queued by hand: queued 1 run")).to_be_visible()


def test_a_query_outlasts_a_change_of_tab_and_is_run_saved_and_downloaded(visit):
    def width():
        return page.locator(".st-key-answer .dvn-scroller").evaluate("table => table.scrollWidth")

    page = visit("tables?study=probe&tab=SQL+console&sql=SELECT+1,2")
    narrow, long = width(), "probe " * 12
    box = page.get_by_role("textbox", name="Query")
    box.fill(sql := f"SELECT '{long}' AS a_b" + f", '{long}'" * 3)
    for name in ("Table builder", "SQL console"):
        page.get_by_role("tab", name=name).click()
        page.wait_for_url(re.compile(f"tab={name.split()[0]}"))
        drawn(page)
    expect(box).to_have_value(sql)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(cells(page, "answer").first).to_have_text(long)
    until(lambda: width() > narrow)
    assert rb"a\_b" in download(page, "LaTeX")

    page.get_by_role("textbox", name="Name", exact=True).fill("typed")
    page.get_by_role("button", name="Save the query").click()
    expect(page.get_by_text("Saved as typed.")).to_be_visible()
    choose(page, "Saved and shipped queries", "typed")
    page.get_by_role("button", name="Delete this query").click()
    page.get_by_role("button", name="Delete it").click()
    expect(page.get_by_text("Deleted the query typed.")).to_be_visible()


def test_the_image_slider_keeps_the_focus_from_key_to_key(visit):
    with worldlab.track("slid") as run:
        for step in range(3):
            run.log({"seen": worldlab.Image([[step / 3]], "shown")}, step)
    page = visit(f"run?id={run.id}")
    page.get_by_role("slider").focus()
    for step in (1, 0):
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_text(f"step {step} · shown")).to_be_visible()
