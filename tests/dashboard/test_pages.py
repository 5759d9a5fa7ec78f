import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask, result, store
from tests.support.programs import until
from worldlab import Bundle, CurvePoint
from worldlab.dashboard.charts.curves import thin
from worldlab.dashboard.server.launch import serve
from worldlab.db.location import locate

pytestmark = pytest.mark.slow

CHARTS = {
    "sensors": ["distances", "responses", "accuracy"],
    "action-orders": ["simulator", "errors", "order-AB", "order-BA", "budget"],
    "fusion": ["beliefs", "errors"],
    "probe": ["position", "velocity", "use"],
    "permanence": ["trajectory", "horizon", "half_width", "switch_rate", "memory"],
    "constraints": ["residuals", "energy_ratio_residual", "trajectory_error", "violation_rate"],
    "intervention": ["slopes", "coupling", "interventional_mse"],
}
PAGES = ["runs", "run", *CHARTS]


def marks(page, chart, label=""):
    return page.locator(f".st-key-{chart} .role-mark path[aria-label*='{label}']")


def test_the_sensors_page_draws_the_twenty_cy101_objects(cli, db, test_data, visit):
    cli("data", "add", test_data / "cy101/dataset.toml")
    cli("run", test_data / "cy101/study.toml")
    page = visit("sensors?seed=3")
    same = marks(page, "distances", "same entity")
    expect(same).to_have_count(20)
    expect(marks(page, "distances", "wrong entities")).to_have_count(20)
    ranked = (
        "SELECT unit FROM v_unit_results WHERE seed = 3 AND metric = 'same_distance' "
        "AND condition = '' ORDER BY value"
    )
    drawn = sorted(same.all(), key=lambda mark: mark.bounding_box()["x"])
    names = [re.search(r"entity: (\w+)", mark.get_attribute("aria-label"))[1] for mark in drawn]
    assert names == [unit for (unit,) in ask(db, ranked)]
    expect(marks(page, "accuracy", "seed:")).to_have_count(5 * 5)
    expect(page.get_by_test_id("stMetric").nth(1)).to_contain_text(
        re.compile(r"within a group.*1\.[012]", re.S)
    )


def test_every_chart_of_every_experiment_has_marks(full, visit):
    for address, charts in CHARTS.items():
        page = visit(address)
        for chart in charts:
            expect(marks(page, chart, ":").first).to_be_attached()
    expect(marks(visit("fusion"), "errors", "seed:")).to_have_count(6 * 2)
    expect(page.locator(".st-key-blindness").get_by_text("blind")).to_have_count(2)


def test_the_simulator_follows_its_sliders_and_programs(visit):
    page = visit("action-orders")
    expect(page.get_by_text("Comes to rest at x = 0.200")).to_be_visible()
    picture = page.get_by_test_id("stImage").first
    still = picture.screenshot()
    until(lambda: picture.screenshot() != still, 20)
    page.get_by_label("Second program").fill("a")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Comes to rest at x = 0.991")).to_be_visible()
    expect(visit("action-orders?k=3&c=1.2&fy=0.8").get_by_text("x = 0.469")).to_be_visible()
    expect(visit("action-orders?first=AX").get_by_test_id("stAlert").first).to_contain_text(
        "letters A, B and R"
    )


def test_a_users_oracle_is_marked_and_their_experiment_has_its_claims(cli, visit):
    class Peek:
        reads = ("true_state",)

        def track(self, data):
            return data["true_state"][..., :2]

    worldlab.evaluate("permanence", Peek(), config={"learned": {"updates": 0}})
    page = visit("permanence")
    mark = marks(page, "switch_rate", "oracle: true").and_(
        marks(page, "switch_rate", "Peek (oracle)")
    )
    expect(mark).to_have_attribute("stroke", "#8C8C8C")
    cli("run", "toy")
    expect(visit("run").get_by_text("It is positive")).to_be_visible()


def test_a_link_keeps_the_swapped_in_entity(cli, visit):
    cli("run", "sensor-consistency", "--set", "resamples=100")
    page = visit("sensors")
    expect(page.get_by_text("Synthetic data")).to_be_visible()
    distance = page.get_by_text("Distance between the two predictions")
    same = distance.inner_text()
    page.get_by_text("Swap in a wrong one").click()
    expect(distance).not_to_have_text(same)
    wrong = distance.inner_text()
    assert float(wrong.split()[-1]) > float(same.split()[-1])
    visit(page.url.split("/", 3)[3])
    expect(distance).to_have_text(wrong)
    expect(
        visit("sensors?study=absent").get_by_text("The link asks for study absent")
    ).to_be_visible()

    with visit("run").expect_download() as download:
        page.get_by_role("button", name="predictions.safetensors").click()
    assert "measured" in Bundle.from_bytes(Path(download.value.path()).read_bytes()).arrays


def test_every_page_opens_with_no_database_and_fills_without_a_reload(cli, visit):
    for address in [*PAGES, ""]:
        page = visit(address)
        expect(page.get_by_text("worldlab demo")).to_be_visible()
    assert not Path("worldlab.db").exists()
    cli("submit", "toy", "--seeds", "0,1")
    expect(page.get_by_text("2 runs.")).to_be_visible()


def test_failed_runs_and_awkward_names_are_shown_as_text(cli, database, db, visit):
    name = "**a** <b>b</b> :red[c] $d$"
    cli("submit", "sensor-consistency", "--study", name)
    cli("run", "toy", "--set", "act=divide", "--study", name, status=1)
    for address in PAGES:
        visit(address)
    expect(visit("run").get_by_test_id("stAlert")).to_contain_text("ZeroDivisionError")
    expect(visit(f"run?id={name}").get_by_test_id("stAlert")).to_contain_text(name)

    names = ["optim.lr", "mse[0]", "a:b", "acc@1"]
    points = [CurvePoint(each, each, step, step) for each in names for step in range(3)]
    store(database, [result(math.nan)], points=[*points, CurvePoint("m", "zero", 0, math.nan)])
    page = visit("run")
    for index, each in enumerate(sorted(names)):
        expect(marks(page, f"curve-{index}", each).first).to_be_attached()
    expect(page.get_by_text("Not drawn: 1 NaN")).to_be_visible()


def test_the_server_listens_on_loopback_alone_and_ends_with_its_block():
    with serve(locate()) as server:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert server.process.wait(10) is not None


def test_thinning_a_curve_keeps_its_spike_and_its_ends():
    values = np.random.default_rng(0).random(100_000)
    values[54_321] = 99
    kept = thin(pd.DataFrame({"step": range(len(values)), "value": values}))
    assert len(kept) <= 1002
    assert {0, 54_321, 99_999} <= set(kept["step"])
