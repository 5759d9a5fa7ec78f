"""The token of a dashboard that has no login, as a browser and another account meet it."""

from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

import worldlab
from tests.support.pages import drawn, handshake

pytestmark = pytest.mark.slow


def token_of(server):
    return server.entrance.partition("?token=")[2]


def test_without_the_token_there_is_no_data_and_with_it_a_runs_link_opens(tab, served, monkeypatch):
    monkeypatch.setenv("WORLDLAB_URL", served.url)
    with worldlab.track("behind-a-token") as run:
        run.artifact(b"hush-hush", "notes.txt")
    assert handshake(served.url) == 403

    tab.goto(run.url)
    tab.get_by_label("Token").fill("a guess")
    tab.get_by_role("button", name="Open").click()
    expect(tab.get_by_role("alert")).to_have_text("That is not this dashboard's token.")
    tab.get_by_label("Token").fill(token_of(served))
    tab.get_by_role("button", name="Open").click()
    expect(drawn(tab).get_by_text("Provenance")).to_be_visible()
    assert run.id[:8] in tab.url
    seen = [run.url, tab.url, tab.content(), tab.evaluate("document.cookie")]
    assert not any(token_of(served) in each for each in seen)

    with tab.expect_download() as started:
        tab.get_by_role("button", name="notes.txt").first.click()
    file = started.value.url
    assert tab.request.get(file).body() == b"hush-hush"
    tab.context.clear_cookies()
    routes = ("", "_stcore/metrics", "_stcore/host-config", "_stcore/agent/openapi.json")
    for address in (file, *(f"{served.url}/{route}" for route in routes)):
        assert tab.request.get(address).status == 403


def test_the_demo_opens_a_browser_with_the_token_in_no_command_line(tab, served, monkeypatch):
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr("webbrowser.open", (arguments := []).append)
    with served.opened_in_browser():
        (file,) = (Path(urlsplit(each).path) for each in arguments)
        assert file.stat().st_mode & 0o777 == 0o600
        tab.goto(file.as_uri(), wait_until="commit")
        expect(tab.get_by_role("heading", name="Studies")).to_be_visible()
    assert not file.exists()
    arguments += [tab.url, *psutil.Process(served.process.pid).cmdline()]
    assert not any(token_of(served) in each for each in arguments)
