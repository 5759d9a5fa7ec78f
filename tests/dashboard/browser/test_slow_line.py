"""A random walk of clicks, while every message from the server takes two seconds.

For longer walks, set WORLDLAB_TEST_WALK to SEED:ROUNDS, or to several with commas between.
"""

import os
import random
import re
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.support.data import ask
from tests.support.pages import FINISHED, admit, drawn
from tests.support.programs import free_port
from tests.support.tracking import track
from worldlab.dashboard.server.launch import serve
from worldlab.db import saved, schema
from worldlab.db.engine.location import locate
from worldlab.db.engine.migrate import open_existing

pytestmark = pytest.mark.slow

WALKS = [each.split(":") for each in os.environ.get("WORLDLAB_TEST_WALK", "2:5").split(",")]
DELAY_SECONDS, PATIENCE_MS = 2, 1500
STUDIES, FILTER = ["walk-a", "walk-b", "walk-c"], "seed < 20"

# All at one moment. A table is a canvas, with the rows that are in sight inside it as HTML.
SHOWN = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const text = (selector) => all(selector).map((each) => each.textContent).join(" ");
  const input = (label) => document.querySelector(`input[aria-label$='${label}']`);
  return {
    url: location.href,
    title: text("h2"),
    study: input("Study")?.value,
    where: input("Filter")?.value,
    descending: input("Descending")?.checked ?? false,
    metrics: all("[data-testid=stMultiSelect]").map((box) => box.textContent)[1],
    rows: all(".st-key-rows tbody tr").map((row) => [row.textContent, row.ariaSelected === "true"]),
    table: text(".st-key-table th, .st-key-table td"),
    named: text(".st-key-named"),
    errors: text("[data-testid=stAlertContentError], [data-testid=stException]"),
  };
}"""
# The names are read in the same moment as the click, as a person would have seen them.
CLICK_AND_READ = """(button) => {
  const named = document.querySelector(".st-key-named")?.textContent ?? "";
  return button.isConnected && !button.disabled ? (button.click(), named) : null;
}"""


class SlowLine:
    """Holds back what the server sends. It is delivered while `wait` or `settle` is called."""

    def __init__(self, page):
        self.page, self.delay, self.held = page, 0, deque()
        self.asked = self.begun = self.answered = 0
        page.route_web_socket("**/_stcore/stream", self._relay)

    def _relay(self, browser):
        server = browser.connect_to_server()

        def up(message):
            sent = BackMsg.FromString(message)
            self.asked += sent.HasField("rerun_script") and not sent.rerun_script.is_auto_rerun
            server.send(message)

        def down(message):
            kind = ForwardMsg.FromString(message).WhichOneof("type")
            self.begun = self.asked if kind == "new_session" else self.begun
            ends = self.begun if kind == "script_finished" else 0
            self.held.append((time.monotonic() + self.delay, browser, message, ends))
            self._deliver()

        browser.on_message(up)
        server.on_message(down)

    def _deliver(self):
        while self.held and self.held[0][0] <= time.monotonic():
            _, browser, message, ends = self.held.popleft()
            browser.send(message)
            self.answered = max(self.answered, ends)

    def wait(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.page.wait_for_timeout(50)
            self._deliver()

    def settle(self, complaint):
        """Until every input has been answered, and there is no complaint."""
        deadline = time.monotonic() + 20
        while True:
            self.wait(0.3)  # in which a table sends its ticks
            waiting = self.answered < self.asked or not self.page.locator(FINISHED).count()
            if not (found := "No answer" if waiting else complaint()):
                return
            assert time.monotonic() < deadline, found


def stored():
    """The study, seed and status of each run, by the start of its id."""
    rows = ask(None, "SELECT run_id, study, seed, status FROM v_runs")
    return {run[:8]: rest for run, *rest in rows}


def ids(text):
    return re.findall(r"(?:id=|: |; )([0-9a-f]{8})", text)


def disagreement(page):
    """What the controls or the content show that the address does not say, if anything."""
    shown, runs = page.evaluate(SHOWN), stored()
    path, query = urlsplit(shown["url"])[2:4]
    asked = parse_qs(query)
    study, where = (asked.get(key, [""])[0] for key in ("study", "where"))
    ticked = {run[:8] for run in asked.get("run", [])}
    listed = {ids(text)[0]: is_ticked for text, is_ticked in shown["rows"]}
    fitting = {
        run
        for run, (own, seed, status) in runs.items()
        if own == study and (seed < 20 or not where) and (status == "queued" or path != "/queue")
    }
    holds = {
        "title": f"/{shown['title'].lower()}" == path,
        "address": not any(key.startswith("_") for key in asked),
        "study": shown["study"] == study,
        "filter": shown["where"] == where,
        "switch": shown["descending"] == ("descending" in asked),
        "rows": set(listed) <= fitting and (listed or path == "/tables" or "page" in asked),
        "ticks": {run for run in listed if listed[run]} == ticked & set(listed),
        "errors": not shown["errors"] or shown["errors"].startswith("Nothing was done"),
    }
    if path == "/tables":
        holds["table"] = f"by-{study}" in shown["table"]
        holds["metrics"] = all(each in shown["table"] for each in asked.get("metric", []))
    if path == "/queue" or shown["named"].startswith("Ticked"):
        holds["names"] = set(ids(shown["named"])) == ticked
    broken = [name for name, held in holds.items() if not held]
    return broken and f"{broken} in {shown}"


class Walker:
    """Each move is made on whatever the page shows at that moment, however out of date."""

    def __init__(self, line, rng):
        self.line, self.page, self.rng = line, line.page, rng
        self.named = None

    def move(self):
        moves = {
            "Runs": [self.tick] * 5 + [self.delete] * 4 + [self.clear, self.switch, self.view],
            "Queue": [self.tick] * 5 + [self.cancel] * 4 + [self.turn] * 2,
            "Tables": [self.metric, self.study],
        }.get("".join(self.page.locator("h2").all_inner_texts()), [])
        move = self.rng.choice([*moves, self.study, self.study, self.filter, self.link, self.back])
        try:
            move()
        except PlaywrightTimeoutError:  # it has gone from the page
            return f"({move.__name__})"
        finally:
            if move in (self.study, self.metric, self.view):
                self.page.keyboard.press("Escape")
        return move.__name__

    def _button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def _click(self, found):
        if found.count() and found.first.is_enabled():
            found.first.click(force=True)
            return True
        return False

    def _pick(self, label, options):
        box = self.page.get_by_role("combobox", name=label).first
        box.fill(option := self.rng.choice([o for o in options if o != box.input_value()]))
        self.page.get_by_role("option", name=option).first.click(force=True)

    def _act(self, name):
        if self.named is None and self._button(name).count():
            named = self._button(name).evaluate(CLICK_AND_READ)
            self.named = None if named is None else set(ids(named))

    def study(self):
        self._pick("Study", STUDIES)

    def metric(self):
        self._pick("Metrics", ["both", "only"])

    def filter(self):
        box = self.page.get_by_role("textbox", name="Filter")
        box.fill("" if box.input_value() else FILTER)
        box.press("Enter")

    def tick(self):
        place = {"x": 16, "y": 52 + 35 * self.rng.randrange(3)}
        self.page.locator(".st-key-rows .dvn-scroller").click(position=place, force=True)

    def switch(self):
        self._click(self.page.get_by_text("Descending"))

    def turn(self):
        self._click(self._button("Previous")) or self._click(self._button("Next"))

    def clear(self):
        self._click(self._button("Clear"))

    def view(self):
        self._click(self.page.get_by_role("button", name="Saved views"))
        self.page.get_by_role("link", name="one tick").click(force=True)

    def link(self):
        path = self.rng.choice(["runs", "queue", "tables"])
        self.page.locator(f"[data-testid=stSidebarNavLink][href$='/{path}']").click(force=True)

    def back(self):
        self.page.evaluate("navigation.canGoBack && history.back()")

    def cancel(self):
        self._act("Cancel")

    def delete(self):
        """All the steps of deleting the ticked runs, perhaps with one more tick before the last."""
        if self.named is None and not self._button("Clear").count():
            self.tick()
            self.line.settle(lambda: None)
        for words in ("Edit or delete the ticked runs", "Move them to the bin"):
            box = self.page.locator("label").filter(has_text=words)
            if self.named is not None or not box.count():
                return
            self._click(self.page.get_by_role("tab", name="Delete"))
            if not box.locator("input").is_checked():
                box.click()
                self.line.settle(lambda: None)
        if self.rng.random() < 0.6:
            self.tick()
            self.line.wait(0.4)
        self._act("Delete")


@pytest.fixture
def server(db, cli):
    """Three studies, each with a finished run and 25 that are queued."""
    for study in STUDIES:
        cli("submit", "toy", "--study", study, "--seeds", ",".join(map(str, range(1, 26))))
        run = track(study, seed=0, results={"both": 1, f"only-{study}": 2}, method=f"by-{study}")
    with closing(open_existing()) as database, database.write() as connection:
        view = f"runs?study={study}&run={run}"
        saved.put(connection, schema.saved_views, "one tick", view, "", replace=False)
    with serve(locate(), free_port(), state=Path()) as started:
        yield started


@pytest.mark.parametrize(("seed", "rounds"), WALKS)
def test_no_walk_leaves_a_page_in_two_states_or_acts_on_other_runs(server, tab, seed, rounds):
    rng, line = random.Random(seed), SlowLine(tab)
    admit(tab, server).goto(f"{server.url}/{rng.choice(['runs', 'queue'])}?study={STUDIES[0]}")
    drawn(tab)
    walker = Walker(line, rng)
    line.delay, at_first = DELAY_SECONDS, stored()
    tab.set_default_timeout(PATIENCE_MS)
    for _ in range(int(rounds)):
        before, walker.named, moves = stored(), None, []
        for _ in range(rng.randint(2, 6)):
            moves.append(walker.move())
            line.wait(rng.choice([0.2, 0.2, 0.2, 1.2]))
        print(*moves, end=": ")
        line.settle(lambda: disagreement(tab))
        after = stored()
        taken = {run for run in before if before[run] != after.get(run)}
        print(tab.url, walker.named, taken)
        refused = "Nothing was done" in tab.evaluate(SHOWN)["errors"]
        assert taken == (walker.named or set()) or (refused and not taken)
    assert stored() != at_first, "The walk came to no action."
