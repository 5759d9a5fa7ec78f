"""Links, and Back."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import sweep
from tests.support.pages import cells, choose, drawn, marks, opened, tick
from tests.support.programs import until
from tests.support.tracking import track

pytestmark = pytest.mark.slow

LINKS = "[data-testid=stMain] [data-testid=stMarkdownContainer] a:visible"


def view(page):
    """The address, and what the page's boxes show."""
    boxes = drawn(page).locator("[data-testid=stMain] input[type=text], [role=combobox]")
    return page.url, boxes.evaluate_all("found => found.map(box => box.value)")


def there_and_back(page, go):
    before, entries = view(page), page.evaluate("history.length")
    go()
    page.wait_for_url(lambda url: urlsplit(url).path != urlsplit(before[0]).path)
    path = urlsplit(opened(page).url).path
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    assert page.evaluate("history.length") <= entries + 1
    page.go_back()
    opened(page)
    until(lambda: view(page) == before, 30)
    return path


def test_one_back_returns_from_a_link_in_a_page_the_sidebar_a_table_and_a_comparison(visit):
    """One script follows every link, so one of each kind will do."""
    page = visit("study?study=probe")
    assert there_and_back(page, page.locator(f"{LINKS}[href*='probe?']").first.click) == "/probe"

    page = visit("tables?study=demo-tracked")
    choose(page, "Statistic", "median")
    page.wait_for_url(re.compile("stat=median"))
    there_and_back(page, page.get_by_role("link", name="Compare").click)
    there_and_back(page, page.get_by_role("button", name="Navigate to home page").click)

    page = visit("runs?study=demo-tracked&where=batch=4")
    for row in (0, 3):
        tick(drawn(page), row)
    expect(link := page.get_by_text("Compare 2 selected")).to_be_visible()
    assert there_and_back(page, link.click) == "/compare"
    table = page.locator(".st-key-rows .dvn-scroller")

    def open_a_run():
        table.hover(position={"x": 65, "y": 52})
        table.click(position={"x": 65, "y": 52}, delay=100)

    assert there_and_back(page, open_a_run) == "/run"


def test_three_clicks_reach_faceted_curves_with_bands_and_a_rollout(visit, monkeypatch):
    monkeypatch.setattr(sweep, "STUDY", "as-in-the-demo")  # the latest, so it is on Overview
    sweep.run(None)
    page = visit("")
    page.get_by_role("link", name="as-in-the-demo").click()
    choose(opened(page), "A panel for each", "batch")
    for index, batch in enumerate((4, 32)):
        expect(chart := page.locator(f".st-key-curve-{index}")).to_contain_text(f"batch = {batch}")
        expect(chart.locator(".mark-area path")).to_have_count(3)

    page.get_by_role("link", name="Open loop").click()  # in the sidebar, as on Overview
    page.wait_for_url(re.compile("/open-loop"))
    choose(opened(page), "Study", "open-loop")  # another walk may have made a later one
    expect(marks(page, "plot-3-0", "true").first).to_be_attached()
    expect(marks(page, "plot-3-0", "learned").first).to_be_attached()
    truth = page.locator(".st-key-plot-3-0 .mark-line path[stroke='#8C8C8C']")
    expect(truth).to_have_attribute("stroke-width", "7")


def test_a_click_on_a_surface_or_an_episode_opens_it(visit):
    for address, chart, label, heading in [
        ("sensors?study=sensor-consistency", "plot-0-0", "same entity", "Features"),
        ("open-loop?study=open-loop", "plot-2-0", "unit:", "Every method"),
    ]:
        page = visit(address)
        mark = marks(page, chart, label).last
        unit = re.search(r"(?:entity|unit): ([^;]+)", mark.get_attribute("aria-label"))[1]

        def click(mark=mark, page=page, unit=unit, heading=heading):
            mark.dispatch_event("click")
            expect(page.get_by_role("heading", name=unit)).to_be_visible()
            expect(page.get_by_role("heading", name=heading)).to_be_visible()
            expect(marks(page, "results").first).to_be_attached()

        assert there_and_back(page, click) == "/unit"


def test_a_click_on_a_heading_sorts_every_run_and_not_only_the_page(visit):
    for index in range(60):
        track("sorted", {"i": index})
    page = visit("runs?study=sorted")
    expect(page.locator(".st-key-rows th").nth(2)).to_have_text("i")
    for first in ("0", "59"):
        table = drawn(page).locator(".st-key-rows .dvn-scroller")
        table.click(position={"x": 350, "y": 17})  # the canvas does not say where a column is
        page.wait_for_url(re.compile("sort=-?config.i"))
        expect(cells(page, "rows").nth(2)).to_have_text(first)
        drawn(page).reload()
