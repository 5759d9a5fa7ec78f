"""Who sees what, and who can change it, on servers that were started for the purpose."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

import worldlab
from tests.support import oidc
from tests.support.data import ask
from tests.support.pages import cells, drawn, follow
from tests.support.programs import free_port, until
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

pytestmark = pytest.mark.slow

CONSOLE = "tables?tab=SQL+console&sql="


def test_no_data_reaches_someone_unlisted_or_signed_out_even_after_a_restart(cli, tab):
    cli("run", "intervention", "--set=units=100", "--study=hush-hush")
    port, received = free_port(), []
    tab.on("websocket", lambda socket: socket.on("framereceived", received.append))

    def load(address):
        tab.goto(f"http://127.0.0.1:{port}/{address}")
        return drawn(tab)

    def visit(address):
        return follow(drawn(tab), f"http://127.0.0.1:{port}/{address}")

    def pages_show_only(words, paths, go):
        expect(go(f"{CONSOLE}SELECT+*+FROM+v_runs").get_by_text(words)).to_be_visible()
        for path in paths:
            link = tab.locator(f"[data-testid=stSidebarNavLink][href$='/{path}']")
            link.click()
            expect(tab.locator("h2")).to_have_text(link.inner_text().strip())
            expect(drawn(tab).get_by_text(words)).to_be_visible()
        assert received and not any(b"hush" in frame for frame in received)

    def sign_in(email):
        provider.claims = {"sub": email, "email": email, "email_verified": True}
        tab.get_by_role("button", name="Sign in").click()
        expect(tab.get_by_role("button", name="Sign out")).to_be_visible()

    with oidc.provider() as provider, ExitStack() as running:
        file = oidc.login_file(port, provider.url)
        running.enter_context(serve(locate(), port, state=Path(), login=file))
        pages_show_only("Sign in", ["overview", "queue", "probe"], load)
        sign_in("other@example.org")
        pages_show_only("not on the list", ["runs", "run"], visit)
        tab.get_by_role("button", name="Sign out").click()
        expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
        visit("runs?where=seed=0")
        sign_in("listed@example.org")
        expect(tab.get_by_role("textbox", name="Filter")).to_have_value("seed=0")
        expect(cells(drawn(tab), "rows").get_by_text("hush-hush")).to_be_attached()
        assert any(b"hush" in frame for frame in received)

        visit("queue?experiment=intervention").get_by_role("button", name="Queue the runs").click()
        queued = "SELECT owner FROM v_runs WHERE status = 'queued'"
        until(lambda: ask("worldlab.db", queued) == [("listed@example.org",)])

        old_cookies = tab.context.cookies()
        with tab.context.new_page() as other:
            other.goto(f"http://127.0.0.1:{port}/queue")
            expect(other.get_by_role("button", name="Queue the runs")).to_be_visible()
            tab.get_by_role("button", name="Sign out").click()
            expect(other.get_by_role("button", name="Sign in")).to_be_visible(timeout=15_000)
            expect(other.get_by_role("button", name="Queue the runs")).to_have_count(0)

        sign_in("listed@example.org")
        new_cookies = tab.context.cookies()
        running.close()
        running.enter_context(serve(locate(), port, state=Path(), login=file))
        for cookies, button in ((old_cookies, "Sign in"), (new_cookies, "Sign out")):
            tab.context.add_cookies(cookies)
            expect(load("queue").get_by_role("button", name=button)).to_be_visible()

        file.write_text(file.read_text().replace("Listed@", "nobody@"))
        expect(drawn(tab).get_by_text("not on the list")).to_be_visible()


def test_a_server_with_no_login_fills_without_a_reload_changes_nothing_and_ends(cli, tab):
    with serve(locate(), free_port(), "127.0.0.2", state=Path(), no_login=True) as server:
        assert tab.goto(server.url).status == 403
        tab.goto(server.entrance)
        expect(tab.get_by_text("worldlab demo")).to_be_visible()
        assert not Path("worldlab.db").exists()
        cli("submit", "toy")
        expect(tab.get_by_role("heading", name="Studies")).to_be_visible()

        follow(drawn(tab), f"{server.url}/queue")
        expect(tab.get_by_text("This dashboard is read-only")).to_be_visible()
        expect(tab.get_by_role("button", name="Cancel")).to_have_count(0)
        expect(tab.get_by_role("button", name="Queue the runs")).to_have_count(0)
        follow(tab, f"{server.url}/{CONSOLE}DELETE+FROM+runs")
        expect(tab.get_by_text("only reads")).to_be_visible()
    assert server.process.wait(10) is not None
    assert len(worldlab.open().runs()) == 1
