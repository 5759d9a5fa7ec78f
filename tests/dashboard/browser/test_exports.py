"""An exported SVG in a browser that lacks its font."""

import re
from pathlib import Path

import pytest

import worldlab
from tests.support.tracking import track
from worldlab.dashboard.drawing import export
from worldlab.dashboard.drawing.marks.lines import lines

pytestmark = pytest.mark.slow

LONG = "illicit little lilliputian filter, still ill-fitting"
# How far any text lies outside the picture, in pixels.
OVERHANG = """() => {
    const frame = document.querySelector("svg").getBoundingClientRect();
    return Math.max(...[...document.querySelectorAll("text")].filter(t => t.textContent).map(t => {
        const box = t.getBoundingClientRect();
        return Math.max(frame.left - box.left, box.right - frame.right,
                        frame.top - box.top, box.bottom - frame.bottom);
    }));
}"""


def pictures():
    for model in (LONG, "short"):
        track(config={"model": model}, seed=0, curves={"loss": [1, 2]}, results={"score": 1})
    for metric in ("loss", "score"):
        worldlab.open().plot("s", metric, xlabel=LONG, title=LONG, width=4).save("f.svg")
        yield Path("f.svg").read_text()
    chart = lines([{"series": [LONG], "x": 1, "y": 1}], ([LONG, f"{LONG} {LONG}"], LONG), LONG)
    yield export.pictures(chart, 300)["svg"].decode()


def test_text_stays_inside_the_frame_in_a_wider_font(browser):
    page = browser.new_page()

    def overhang(svg):
        page.set_content(f"<style>text {{ font-family: monospace }}</style>{svg}")
        return page.evaluate(OVERHANG)

    for svg in pictures():
        assert overhang(svg) <= 1
        assert overhang(re.sub(r' textLength="[^"]*"', "", svg)) > 5
    page.close()
