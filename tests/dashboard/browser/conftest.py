"""One browser and one server, shared by all the walks."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pages import CHROMIUM, QUIET, admit, drawn, follow
from tests.support.programs import free_port
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    """A context whose cache keeps Streamlit's scripts from one test to the next."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield chromium.new_context(viewport={"width": 1366, "height": 900}, reduced_motion="reduce")


@pytest.fixture(scope="package")
def shared_server(full_sqlite, tmp_path_factory):
    """A database that begins as a copy of the full one, and its server."""
    folder = tmp_path_factory.mktemp("served")
    db = shutil.copy(full_sqlite, str(folder / "lab.db"))
    with serve(locate(db), free_port(), state=folder) as server:
        yield db, server


@pytest.fixture
def served(shared_server, monkeypatch):
    """The shared server. A walk that writes keeps to studies of its own."""
    db, server = shared_server
    monkeypatch.setenv("WORLDLAB_DB", db)
    return server


@pytest.fixture
def tab(browser):
    """A new page, which must ask nothing of any other machine."""
    requests = []
    with browser.new_page() as page:
        page.on("request", lambda request: requests.append(request.url))
        yield page
    browser.clear_cookies()
    assert [
        url for url in requests if url.startswith("http") and not url.startswith("http://127.0.0.")
    ] == []


@pytest.fixture
def visit(tab, served):
    """Open an address of the shared server, and wait until it is drawn. Only the first loads it."""
    admit(tab, served)

    def go(address):
        url = f"{served.url}/{address}"
        if tab.url.startswith(served.url):
            return follow(tab, url)
        tab.goto(url)
        return drawn(tab)

    return go
