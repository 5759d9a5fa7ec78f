"""One browser, and one server for each kind of database, shared by all the walks."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from functools import cache
from unittest import mock

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pages import QUIET, drawn
from tests.support.programs import WORLDLAB, free_port
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    """A context whose cache keeps Streamlit's scripts from one test to the next."""
    program = os.environ.get("WORLDLAB_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield chromium.new_context(viewport={"width": 1366, "height": 900})


@pytest.fixture(scope="package")
def servers(request, tmp_path_factory):
    """Gives the database and server of a kind. The database begins as a copy of the full one."""

    @cache
    def of_kind(kind):
        full = request.getfixturevalue(f"full_{kind}")
        environment = {}
        if kind == "postgresql":
            db = request.getfixturevalue("postgres").new_database(like=full)
            environment = {"WORLDLAB_READER": "walker", "WORLDLAB_READER_PASSWORD": "w"}
            command = [*WORLDLAB, "db", "reader", "--role=walker", f"--db={db}"]
            subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
        else:
            db = str(tmp_path_factory.mktemp("served") / "lab.db")
            with closing(sqlite3.connect(full)) as source, closing(sqlite3.connect(db)) as copy:
                source.backup(copy)
        with mock.patch.dict(os.environ, environment):
            return db, stack.enter_context(serve(locate(db), free_port()))

    with ExitStack() as stack:
        yield of_kind


@pytest.fixture
def kind():
    """The walks that depend on the database are parametrised by this name."""
    return "sqlite"


@pytest.fixture
def served(servers, kind, monkeypatch):
    """The shared server. A walk that writes keeps to studies of its own."""
    db, server = servers(kind)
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
    """Open an address of the shared server, and wait until it is drawn."""

    def go(address):
        tab.goto(f"{served.url}/{address}")
        return drawn(tab)

    return go
