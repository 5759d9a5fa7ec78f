"""What only a browser can show: that marks appear, where they appear, and that text stays text."""

import math
import re
from contextlib import closing

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask, result, store
from tests.support.pages import CHARTS, PAGES, STUDY_OF, charts, marks
from tests.support.programs import until
from worldlab import CurvePoint
from worldlab.core.datasets import synthetic
from worldlab.db.engine.migrate import open_existing

pytestmark = pytest.mark.slow

CUT_TEXTS = """() => [...document.querySelectorAll("[data-testid=stVegaLiteChart] svg.marks text")]
    .filter(text => {
        const box = text.getBoundingClientRect();
        const frame = text.closest("[data-testid=stVegaLiteChart]").getBoundingClientRect();
        const outside = Math.max(frame.left - box.left, box.right - frame.right,
                                 frame.top - box.top, box.bottom - frame.bottom);
        const isTitle = text.closest(".role-axis-title, .role-legend-label");
        const hidden = !text.textContent || text.getAttribute("opacity") === "0";
        // A text's box has up to 4 px of space above its letters.
        return !hidden && (outside > 4 || (isTitle && text.textContent.endsWith("…")));
    })
    .map(text => text.textContent)"""
WIDTHS = """() => [...document.querySelectorAll("[data-testid=stVegaLiteChart] svg.marks")]
    .map(svg => Number(svg.getAttribute("width")))"""
LEFT_TO_RIGHT = """marks => marks
    .sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x)
    .map(mark => mark.getAttribute("aria-label").match(/entity: ([^;]+)/)[1])"""
PLAYING = "[...document.querySelectorAll('video')].filter(v => v.currentTime > 0.2).length"


def with_charts(path):
    """The address of a study, run or dataset that has them, whatever other walks have added."""
    if path == "run":
        return f"run?id={worldlab.open().runs('demo-tracked').run_id[0]}"
    if path == "datasets":
        return f"datasets?dataset={synthetic.NAME}"
    return f"{path}?study={STUDY_OF[path]}"


def check_rank_order(page):
    same = marks(page, "plot-0-0", "same entity")
    ranked = ask(
        None,
        "SELECT unit FROM v_unit_results WHERE seed = 1 AND metric = 'same_distance' "
        "AND condition = '' ORDER BY value",
    )
    names = [unit for (unit,) in ranked]
    until(lambda: same.evaluate_all(LEFT_TO_RIGHT) == names, 20)


def test_every_chart_has_marks_with_values_and_no_cut_text_in_a_narrow_window(visit, tab):
    tab.set_viewport_size({"width": 900, "height": 900})
    for path in (path for path in PAGES if CHARTS.get(path) != []):
        page = visit(with_charts(path))
        expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
        for chart in CHARTS.get(path) or charts(page):
            expect(marks(page, chart).first).to_have_attribute("aria-label", re.compile(r": .*\d"))
        until(lambda page=page: not page.evaluate(CUT_TEXTS), 20)  # once they have been resized
        if path == "fusion":
            expect(marks(page, "plot-2-0", "seed:")).to_have_count(6 * 2)
            oracle = marks(page, "plot-2-0", "oracle: true; seed").first
            expect(oracle).to_have_attribute("stroke", "#8C8C8C")
        if path == "sensors":
            check_rank_order(visit("sensors?study=sensor-consistency&seed=1"))


def test_on_a_phone_rows_keep_room_for_marks_and_the_simulator_moves_as_it_is_told(visit, tab):
    tab.set_viewport_size({"width": 390, "height": 900})
    page = visit("action-orders?study=action-order&k=6&c=1.5&fy=1.4")
    chart = page.locator(".st-key-plot-0-0")
    expect(chart).to_contain_text("(oracle)")
    until(lambda: chart.locator(".role-frame path.background").first.bounding_box()["width"] > 100)

    picture = page.get_by_test_id("stImage").first
    still = picture.screenshot()
    until(lambda: picture.screenshot() != still, 20)
    page.get_by_label("Second program").fill("a")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Comes to rest at x = 0.991")).to_be_visible()


def test_no_text_is_cut_when_a_wider_window_gives_an_axis_other_labels(visit, tab):
    """One page's y axis gains a decimal, and the other's x axis a tick at its very end."""
    for path in ("open-loop", "constraints"):
        tab.set_viewport_size({"width": 360, "height": 900})
        for chart in charts(visit(with_charts(path))):
            expect(marks(tab, chart).first).to_be_attached()
        tab.set_viewport_size({"width": 700, "height": 900})
        until(lambda: min(tab.evaluate(WIDTHS)) > 500)
        assert tab.evaluate(CUT_TEXTS) == [], path


def test_awkward_names_are_drawn_as_text(visit):
    name = "**a** <b>b</b> :red[c] $d$"
    with worldlab.track(name, {name: name}, tags=name, notes=name, dataset=name) as run:
        run.result(name, 1, method=name, denominator=name)
    for address in ["overview", "compare", "tables", f"run?id={run.id}", f"run?id={name}"]:
        expect(page := visit(address).get_by_test_id("stMain")).to_contain_text(name)
        formatted = page.locator("b, strong, .katex").filter(has_text=re.compile("^[abd]$"))
        expect(formatted).to_have_count(0)

    names = ["optim.lr", "mse[0]", "a:b", "acc@1"]  # Vega would read these as paths
    points = [CurvePoint(each, each, step, step) for each in names for step in range(3)]
    with closing(open_existing()) as database:
        stored = store(database, [result(math.nan)], study="paths", points=points)
    page = visit(f"run?id={stored.run_id}")
    for index, each in enumerate(sorted(names)):
        expect(marks(page, f"curve-{index}", each).first).to_be_attached()


def test_videos_play_on_a_runs_page_and_side_by_side(visit):
    for seed in (0, 1):
        with worldlab.track("films", seed=seed) as run:
            run.log(
                {"x": 1, "rollout": worldlab.Video(np.linspace(0, 1, 30 * 64).reshape(30, 8, 8))}
            )
    for address, videos in ((f"run?id={run.id}", 1), ("compare?study=films", 2)):
        expect((page := visit(address)).locator("video")).to_have_count(videos)
        for video in page.locator("video").all():
            video.evaluate("video => { video.muted = true; return video.play() }")
        page.wait_for_function(f"{PLAYING} == {videos}")


def test_the_server_listens_on_loopback_alone(served):
    sockets = psutil.Process(served.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
