"""The dashboard's pages, and ways to read them in a browser."""

import http.client
import os
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from tests.support.programs import until
from worldlab.core.experiments import registry
from worldlab.dashboard.experiment_pages import links

# The shell starts quicker than the whole browser.
CHROMIUM = (
    os.environ.get("WORLDLAB_CHROMIUM")
    or shutil.which("chromium-headless-shell")
    or shutil.which("chromium")
)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",  # with none, it would emulate one, at a quarter of the cost of a page
    "--disable-quic",
    "--disable-sync",
]
CHARTS = {
    "overview": [],
    "study": ["curve-0", "curve-1", "sweep-0"],
    "runs": [],
    "run": ["curve-0"],
    "compare": ["seeds", "sweep-0", "sweep-1", "curves"],
    "tables": [],
    "queue": [],
    "datasets": ["coverage", "spectra"],
    "report-card": [],
    "experiment": [],
}
EXPERIMENT_OF = {path: name for name, path in links.pages().items() if name in registry.BUILT_IN}
PAGES = [*CHARTS, *EXPERIMENT_OF]
STUDY_OF = {"compare": "demo-tracked", "study": "demo-tracked", **EXPERIMENT_OF}
STUDY_OF = {path: STUDY_OF.get(path, path) for path in PAGES}


# After the script ends, a skeleton stands for each part whose code the browser is still loading.
FINISHED = "[data-test-script-state=notRunning]:has(h2):not(:has([data-testid=stSkeleton]))"

# Goes to an address as a link does, and ends when the server begins to answer that visit.
_FOLLOW = """(url) => new Promise((answered, failed) => {
  const { pushState, replaceState } = history;
  History.prototype.pushState.call(history, {}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
  const number = new URL(location.href).searchParams.get("_visit");
  history.pushState = history.replaceState = (state, title, to) => {
    pushState(state, title, to);
    if (!new URL(to, url).searchParams.get("_visit")?.startsWith(`${number} `)) return;
    Object.assign(history, { pushState, replaceState });
    answered();
  };
  setTimeout(() => failed(new Error(`No answer to ${url}`)), 30000);
})"""


def admit(page, server):
    """Give the page's browser the cookie that the printed address sets, without drawing a page."""
    assert page.request.get(server.entrance, max_redirects=0).status == 303
    return page


def handshake(url, origin=None):
    """The status with which a page of `origin`, with no cookie, is answered at the websocket."""
    headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
    headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
    headers |= {"Origin": origin} if origin else {}
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc, timeout=30)) as connection:
        connection.request("GET", f"{address.path}/_stcore/stream", headers=headers)
        return connection.getresponse().status


def drawn(page):
    """Wait until the page's script has ended and all its parts are in place."""
    expect(page.locator(FINISHED)).to_be_attached()
    assert not (errors := page.get_by_test_id("stException").all_inner_texts()), errors
    return page


def follow(page, url):
    """Go to an address of the open dashboard, at a third of the cost of loading it again."""
    page.evaluate(_FOLLOW, url)
    return drawn(page)


def opened(page):
    """Wait for the page that the address names, after a link or Back."""
    words = urlsplit(page.url).path.rpartition("/")[2].replace("-", " ")
    expect(page.locator("h2")).to_contain_text(words, ignore_case=True)
    return drawn(page)


def choose(page, label, option):
    box = drawn(page).get_by_role("combobox", name=label)
    wanted = page.get_by_role("option", name=option, exact=True)

    def chosen():
        """The list closes if the page scrolls, as it may while its charts arrive."""
        with suppress(PlaywrightTimeoutError):
            if not wanted.count():
                box.click()
            wanted.click(timeout=3000)
            return True

    until(chosen)


def download(page, name, within=None):
    with page.expect_download() as started:
        (within or page).get_by_role("button", name=name).click()
    return Path(started.value.path()).read_bytes()


def marks(page, chart, label=":"):
    return page.locator(f".st-key-{chart} .role-mark path[aria-label*='{label}']")


def charts(page):
    """The keys of the charts on an experiment's page."""
    classes = page.locator("[class*=st-key-plot-]").evaluate_all("all => all.map(e => e.className)")
    return re.findall(r"st-key-(plot-\S+)", " ".join(classes))


def cells(page, key):
    """A table is a canvas, with these inside it for screen readers."""
    return page.locator(f".st-key-{key} td")


def tick(page, row):
    canvas = page.locator(".st-key-rows .dvn-scroller")
    canvas.click(position={"x": 16, "y": 35 * (row + 1) + 17})
