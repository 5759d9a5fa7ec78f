import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pages import QUIET, drawn
from tests.support.programs import free_port, missing
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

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

        def go(address, **options):
            servers[:] = servers or [
                stack.enter_context(serve(locate(), **{"port": free_port()} | options))
            ]
            page.goto(f"{servers[0].url}/{address}")
            return drawn(page)

        yield go
    assert [
        url for url in requests if url.startswith("http") and not url.startswith("http://127.0.0.")
    ] == []
