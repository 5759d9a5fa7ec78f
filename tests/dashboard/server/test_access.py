"""Who sees what, and who can change it."""

import secrets
from pathlib import Path

import pytest
from playwright.sync_api import expect

import worldlab
from tests.support import oidc
from tests.support.data import ask
from tests.support.pages import PAGES, cells, drawn
from tests.support.programs import free_port, until
from worldlab.dashboard.server.policy import Login


def login_file(port, issuer, allowed='"Listed@example.org"'):
    Path("login.toml").write_text(
        f'allowed = [{allowed}]\n[auth]\nredirect_uri = "http://127.0.0.1:{port}/oauth2callback"\n'
        f'cookie_secret = "{secrets.token_hex()}"\nclient_id = "worldlab"\nclient_secret = "s"\n'
        f'server_metadata_url = "{issuer}/.well-known/openid-configuration"\n'
    )
    return Path("login.toml")


def test_an_address_that_others_can_reach_needs_a_login_or_the_flag(cli):
    assert "--login FILE, or --no-login" in cli("dashboard", "--host=0.0.0.0", status=2).err
    file = login_file(1, "http://127.0.0.1:1")
    file.write_text(file.read_text().replace("client_id", "client"))
    assert "needs client_id" in cli("dashboard", "--login", file, status=2).err


def test_only_a_verified_address_or_a_subject_on_the_list_is_let_in():
    login = Login(["Kim@example.org", "sub:7"], "")
    for claims, name in [
        ({"email": "kim@example.org", "email_verified": True}, "kim@example.org"),
        ({"email": "kim@example.org", "email_verified": False}, None),
        ({"email": "kim@example.org"}, None),
        ({"email": "\u212aim@example.org", "email_verified": True}, None),
        ({"sub": "7"}, "sub:7"),
        ({}, None),
    ]:
        assert login.admits(claims) == name


@pytest.mark.slow
def test_no_page_sends_data_to_someone_not_signed_in_or_not_on_the_list(cli, visit):
    cli("run", "intervention", "--set=units=100", "--study=hush-hush")
    port, received = free_port(), []
    with oidc.provider() as provider:
        page = visit("queue", port=port, login=(file := login_file(port, provider.url)))
        page.on("websocket", lambda socket: socket.on("framereceived", received.append))

        def every_page_shows_only(words):
            for address in [*PAGES, "tables?tab=SQL+console&sql=SELECT+*+FROM+v_runs"]:
                expect(visit(address).get_by_text(words)).to_be_visible()
            assert received and not any(b"hush" in frame for frame in received)

        def sign_in(email):
            provider.claims = {"sub": email, "email": email, "email_verified": True}
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_role("button", name="Sign out")).to_be_visible()

        every_page_shows_only("Sign in")
        sign_in("other@example.org")
        every_page_shows_only("not on the list")
        page.get_by_role("button", name="Sign out").click()
        sign_in("listed@example.org")
        expect(cells(visit("runs"), "rows").get_by_text("hush-hush")).to_be_attached()
        assert any(b"hush" in frame for frame in received)

        visit("queue?experiment=intervention").get_by_role("button", name="Queue the runs").click()
        queued = "SELECT owner FROM v_runs WHERE status = 'queued'"
        until(lambda: ask("worldlab.db", queued) == [("listed@example.org",)])
        file.write_text(file.read_text().replace("Listed@", "nobody@"))
        expect(drawn(page).get_by_text("not on the list")).to_be_visible()


@pytest.mark.slow
def test_without_a_login_nothing_can_be_changed(cli, visit):
    cli("submit", "toy")
    page = visit("queue", host="127.0.0.2", no_login=True)
    expect(page.get_by_text("This dashboard is read-only")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.get_by_role("button", name="Queue the runs")).to_have_count(0)
    page = visit("tables?tab=SQL+console&sql=DELETE+FROM+runs")
    expect(page.get_by_text("only reads")).to_be_visible()
    assert len(worldlab.open().runs()) == 1
