"""From a cell of the report card to the episode behind it."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import worldlab
from tests.support import oscillator
from tests.support.data import ask
from tests.support.pages import drawn, marks, opened

pytestmark = pytest.mark.slow


def test_two_clicks_lead_from_a_failing_cell_to_the_worst_episode_beside_its_truth(visit):
    models = {"exact": oscillator.Exact(), "copies": oscillator.Copies()}
    config = {"learned.updates": 0, "windows": 30, "permanence.context": 99}
    worldlab.evaluate("all", models, data=oscillator.episodes(), config=config, study="two-clicks")
    ((worst,),) = ask(
        None,
        "SELECT unit FROM v_unit_results WHERE study = 'two-clicks' AND method = 'copies' "
        "AND metric = 'nmse' AND condition = '' AND level = 16 ORDER BY value DESC LIMIT 1",
    )
    page = visit("report-card?study=two-clicks")
    marks(page, "card", "verdict: holds; results").click()
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "model=exact" in url and "test=" not in url)
    marks(drawn(page), "card", "verdict: fails; results").click()
    page.get_by_role("link", name="Its worst episode").click()
    expect(page.get_by_role("heading", name=worst, exact=True)).to_be_visible()
    assert parse_qs(urlsplit(opened(page).url).query)["method"] == ["copies"]
    for series in ("copies", "true"):
        expect(
            page.locator(f".role-mark path[aria-label*='series: {series}']").first
        ).to_be_attached()
