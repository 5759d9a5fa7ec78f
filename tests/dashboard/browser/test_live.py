"""Pages stay current, and leave alone what the visitor is doing."""

import re
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.pages import admit, cells, download, drawn, marks
from tests.support.programs import free_port
from tests.support.tracking import seeds, track
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

pytestmark = pytest.mark.slow


def test_archiving_a_run_changes_open_pages_and_their_downloads(visit, cli):
    runs = seeds([1, 2, 9], study="archived", method="m")
    page = visit("tables?study=archived&spread=none")
    expect(cells(page, "table").last).to_have_text("4 (n=3)")
    cli("archive", runs[2])
    expect(cells(page, "table").last).to_have_text("1.50 (n=2)")
    assert b"1.5" in download(drawn(page), "Markdown")

    row = visit("overview").locator(".st-key-study-0")
    expect(row).to_contain_text("2 succeeded, 1 archived")
    cli("archive", runs[1])
    expect(row).to_contain_text("1 succeeded, 2 archived")


def test_a_running_scripts_curve_grows(visit):
    charts = {"run": "curve-0", "compare": "curves", "study": "curve-0"}
    with worldlab.track("live") as run:
        run.log({"loss": 3})
        run.flush()
        for step, (path, chart) in enumerate(charts.items(), 1):
            page = visit(f"{path}?id={run.id}&study=live")
            run.log({"loss": 3})
            expect(marks(page, chart, f"step: {step}").first).to_be_attached()


def test_a_busy_lab_does_not_disturb_the_queues_form(visit):
    page = visit("queue?experiment=intervention")
    page.get_by_role("textbox", name="units").fill("many")
    page.get_by_role("button", name="Queue the runs").click()
    expect(error := page.get_by_text("cannot take")).to_be_visible()
    box = page.get_by_role("textbox", name="Study")
    box.click()
    place = box.bounding_box()
    for word in ("typed ", "while runs come and go"):
        with worldlab.track("busy") as run:
            page.keyboard.type(word)
            expect(cells(page, "rows").get_by_text(run.id[:8]).first).to_be_attached()
    page.keyboard.type(".")
    expect(box).to_have_value("typed while runs come and go.")
    assert error.is_visible() and box.bounding_box() == place


def test_an_outage_leaves_what_was_typed(postgres, tab, monkeypatch):
    monkeypatch.setenv("WORLDLAB_DB", db := postgres.new_database())
    track()
    server_url, name = re.fullmatch(r"(.*)/([^/?]+)", db).groups()

    def allow(connections):
        with closing(psycopg.connect(f"{server_url}/postgres", autocommit=True)) as admin:
            admin.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS {connections}')
            ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            admin.execute(ending, [name])

    with serve(locate(db), free_port(), state=Path()) as server:
        admit(tab, server).goto(f"{server.url}/queue?experiment=intervention")
        (box := drawn(tab).get_by_role("textbox", name="Study")).fill("half typed")
        allow("false")
        expect(warning := tab.get_by_text("may be out of date")).to_be_visible()
        allow("true")
        expect(warning).to_have_count(0)
        expect(box).to_have_value("half typed")
