"""An export's table has what is drawn, and its picture says what it shows."""

import io
import json
import math
import re

import pandas as pd
import pytest

import worldlab
from tests.support import layouts, oscillator
from tests.support.app import Page
from tests.support.data import result, store
from tests.support.tracking import seeds, track
from worldlab.dashboard.drawing import export

pytestmark = pytest.mark.slow


def texts(svg):
    return re.findall(r"<text(?![^>]*opacity=\"0\")[^>]*>([^<]+)", svg)


def exported(page, chart):
    packed = page.exported(chart)
    assert [name for name in packed.namelist() if name.endswith(".csv")] == ["data.csv"]
    return pd.read_csv(packed.open("data.csv")), " ".join(texts(packed.read("chart.svg").decode()))


def test_a_sweep_is_one_table_of_means_bands_and_seeds_and_tells_of_its_nan(database):
    for seed, values in enumerate([(1, 4), (2, math.nan), (6, 5)]):
        store(database, [result(v, axis="horizon", level=k) for k, v in enumerate(values)], seed)
    table, words = exported(Page("toy"), "plot-0-0")
    columns = ["level", "value", "low", "high", "seed 0", "seed 1", "seed 2"]
    assert table[columns].iloc[0].tolist() == [0, 3, 1, 6, 1, 2, 6]
    assert math.isnan(table["value"][1]) and table["seed 2"][1] == 5
    assert "with the range" in words and "Not drawn: 1 NaN or infinite value" in words


def test_so_is_a_curve():
    for seed, values in enumerate([(1, 4, 1), (2, math.nan, 1), (6, 5, 1)]):
        track(seed=seed, curves={"loss": values})
    table, words = exported(Page("study?band=range&where=seed < 5"), "curve-0")
    columns = ["step", "value", "low", "high", "seed 0", "seed 1", "seed 2"]
    assert table[columns].iloc[0].tolist() == [0, 3, 1, 6, 1, 2, 6]
    assert "where a seed is not finite: 1 point" in words and "filter: seed &lt; 5" in words


def description(page, chart):
    return json.loads(page.exported(chart).read("chart.vl.json"))["description"]


def test_an_entitys_response_names_its_own_panels_and_the_simulator_its_settings(full):
    page = Page("sensors")
    assert "pooled" in description(page, "plot-0-0")
    assert "panels: audio on A, accel on B" in (said := description(page, "plot-1-0"))
    assert "pooled" not in said
    svg = Page("action-orders?k=6&c=0.5&fy=2").exported("simulator").read("chart.svg")
    assert b"k = 6, c = 0.5 and Fy = 2" in svg


def test_a_short_log_axis_has_numbers_on_both_sides_of_1():
    seeds([0.42, 0.7, 1.3])
    chart = worldlab.open().plot("s", "loss", log="x", note=False)
    numbers = [float(t) for t in texts(export.drawn(chart.to_dict())) if re.fullmatch(r"[\d.]+", t)]
    assert sum(each < 1 for each in numbers) >= 2 and 1 in numbers


def test_a_model_that_agrees_with_a_baseline_shows_on_both_sides_of_it():
    config = {"learned": {"updates": 0}, "windows": 20, "horizon": 2}
    worldlab.evaluate("open-loop", oscillator.Copies(), data=oscillator.episodes(), config=config)
    page = Page("open-loop")
    for chart in ("plot-1-0", "plot-3-0"):
        svg = page.exported(chart).read("chart.svg").decode()
        lines = re.findall(r'<path ([^>]*aria-roledescription="line mark"[^>]*)', svg)
        (own, its), (other, theirs) = (
            next(
                (at, float(re.search(r'stroke-width="([\d.]+)', line)[1]))
                for at, line in enumerate(lines)
                if f": {name}" in line
            )
            for name in ("Copies", "no-change")
        )
        assert own < other and its >= theirs + 2


def test_an_episodes_curves_have_the_names_of_the_files_columns(cli):
    states, actions = oscillator.arrays(6, 8)
    cli("data", "add", layouts.write("tables", "files", states, actions))
    page = Page("datasets?dataset=tables")
    names = set()
    for stream in page.widget("selectbox", "Stream").options:
        names |= set(page.choose("Stream", stream).marks("stream")["series"])
    assert names == {"x0", "x1", "u0"}


def test_a_small_file_has_a_size():
    with worldlab.track("s") as run:
        run.artifact(io.BytesIO(b"x" * 1500), "notes.txt")
    labels = [each.label for each in Page(f"run?id={run.id}").app.get("download_button")]
    assert any("(1.5 kB)" in each.replace("\\", "") for each in labels)
