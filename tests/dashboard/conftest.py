import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import missing
from worldlab.dashboard.server.launch import serve
from worldlab.db.location import locate

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    program = os.environ.get("WORLDLAB_CHROMIUM") or shutil.which("chromium")
    if not program:
        missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Open an address of a dashboard on the test's database, and wait until it is drawn."""
    with ExitStack() as stack:
        servers, requests = [], []
        page = stack.enter_context(browser.new_page(viewport={"width": 1366, "height": 900}))
        page.on("request", lambda request: requests.append(request.url))

        def go(address):
            servers[:] = servers or [stack.enter_context(serve(locate()))]
            page.goto(f"{servers[0].url}/{address}")
            expect(page.locator("h2")).to_be_visible()
            expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
            assert page.get_by_test_id("stException").all_inner_texts() == []
            return page

        yield go
    assert [
        url for url in requests if url.startswith("http") and not url.startswith(servers[0].url)
    ] == []
