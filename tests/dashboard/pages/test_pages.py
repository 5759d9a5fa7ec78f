import math
import re
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.data import ask, result, store
from tests.support.pages import CHARTS, PAGES, marks
from tests.support.programs import free_port, until
from worldlab import Bundle, CurvePoint
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

pytestmark = pytest.mark.slow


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
        expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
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


def test_every_page_opens_on_a_database_that_is_empty_or_has_only_failures(cli, database, visit):
    for address in PAGES:
        visit(address)
    cli("run", "toy", "--set", "act=divide", status=1)
    worldlab.track("script").finish("failed")
    for address in [*PAGES, "runs?group=true", "compare?study=toy"]:
        expect(visit(address).get_by_test_id("stAlertContentError")).to_have_count(0)


def test_every_page_opens_with_no_database_and_fills_without_a_reload(cli, visit):
    for address in [*PAGES, ""]:
        page = visit(address)
        expect(page.get_by_text("worldlab demo")).to_be_visible()
    assert not Path("worldlab.db").exists()
    cli("submit", "toy", "--seeds", "0,1")
    expect(page.get_by_role("heading", name="Studies")).to_be_visible()


def test_failed_runs_and_awkward_names_are_shown_as_text(cli, database, db, visit):
    name = "**a** <b>b</b> :red[c] $d$"
    cli("submit", "sensor-consistency", "--study", name)
    with worldlab.track(name, {name: name}, tags=name, notes=name, dataset=name) as run:
        run.result(name, 1, method=name, denominator=name)
    cli("run", "toy", "--set", "act=divide", "--study", name, status=1)
    for address in ["overview", "compare", "tables", f"run?id={run.id}"]:
        expect(page := visit(address).get_by_test_id("stMain")).to_contain_text(name)
        expect(
            page.locator("b, strong, .katex").filter(has_text=re.compile("^[abd]$"))
        ).to_have_count(0)
    expect(visit("run").get_by_test_id("stAlert")).to_contain_text("ZeroDivisionError")
    expect(visit(f"run?id={name}").get_by_test_id("stAlert")).to_contain_text(name)

    names = ["optim.lr", "mse[0]", "a:b", "acc@1"]
    points = [CurvePoint(each, each, step, step) for each in names for step in range(3)]
    store(database, [result(math.nan)], points=[*points, CurvePoint("m", "zero", 0, math.nan)])
    page = visit("run")
    for index, each in enumerate(sorted(names)):
        expect(marks(page, f"curve-{index}", each).first).to_be_attached()
    expect(page.get_by_text("Not drawn: 1 NaN")).to_be_visible()
    for address in PAGES[:6]:
        visit(address)


def test_the_server_listens_on_loopback_alone_and_ends_with_its_block():
    with serve(locate(), free_port()) as server:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert server.process.wait(10) is not None


def test_generated_raw_files_reach_the_sensors_and_datasets_pages(cli, visit, mini_release):
    cli("data", "add", mini_release, "--synthetic")
    cli("run", "sensor-consistency", "--preset=paper", "--seeds=0", "--set=updates=20")
    expect(marks(visit("sensors"), "distances", "same entity")).to_have_count(3)
    page = visit("datasets?entity=12")
    expect(marks(page, "coverage", "recorded: every repeat")).to_have_count(10 * 20)
    expect(marks(page, "spectra", "feature: z 25.717 Hz").first).to_be_attached()
    expect(page.get_by_text("2,400 recordings missing")).to_be_visible()
