"""The gate in front of a dashboard that has no login, asked directly as a server would ask it."""

import asyncio
from types import SimpleNamespace

import pytest
from starlette.responses import PlainTextResponse

from worldlab.dashboard.server.token_gate import TokenGate

TOKEN, OTHER = "a" * 32, "b" * 32
FORM = {"content-type": "application/x-www-form-urlencoded"}


def ask(address, headers=None, body=None, kind="http", token=TOKEN, url=None):
    path, _, query = address.partition("?")
    headers, sent = {"host": "localhost:9000"} | (headers or {}), []
    scope = {"type": kind, "method": "GET" if body is None else "POST", "path": path}
    scope |= {"query_string": query.encode()}
    scope |= {"headers": [(name.encode(), value.encode()) for name, value in headers.items()]}

    async def receive():
        return {"type": "http.request", "body": (body or "").encode()}

    async def send(message):
        sent.append(message)

    asyncio.run(TokenGate(PlainTextResponse("the data"), token, url)(scope, receive, send))
    said = {name.decode(): value.decode() for name, value in sent[0].get("headers", [])}
    text = sent[-1].get("body", b"").decode()
    cookie = said.get("set-cookie", "")
    return SimpleNamespace(
        let_in=text == "the data",
        text=text,
        location=said.get("location"),
        cookie=cookie,
        back={"cookie": cookie.partition(";")[0]},
    )


@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_only_the_right_cookie_from_our_own_page_is_let_in(kind):
    cookie = ask(f"/?token={TOKEN}").back
    assert ask("/media/1.png", cookie, kind=kind).let_in
    assert ask("/", cookie | {"origin": "http://localhost:9000"}, kind=kind).let_in
    for headers in [
        {},
        {"cookie": cookie["cookie"].replace(TOKEN, OTHER)},
        {"cookie": cookie["cookie"].replace(TOKEN, "é")},
        cookie | {"origin": "http://localhost:9001"},
        cookie | {"origin": "null"},
    ]:
        assert not ask("/media/1.png", headers, kind=kind).let_in


def test_the_token_leaves_the_address_and_the_rest_stays():
    answer = ask(f"/compare?run=1&token={TOKEN}&run=2&where=a+%3D+1&empty=")
    assert answer.location == "/compare?run=1&run=2&where=a+%3D+1&empty="
    assert "HttpOnly" in answer.cookie and "Max-Age" in answer.cookie
    assert ask(f"/runs?token={OTHER}", answer.back).location == "/runs"
    assert ask(f"//example.org?token={TOKEN}").location == "/example.org"


def test_the_form_takes_the_token_or_the_printed_address_and_nothing_else():
    for typed in (f"+{TOKEN}+", f"http%3A%2F%2Flocalhost%2F%3Ftoken%3D{TOKEN}"):
        assert ask("/run?id=1", FORM, f"token={typed}").location == "/run?id=1"
    for typed in ("", OTHER, TOKEN[:-1], "%C3%A9", "x" * 10_000):
        for answer in (ask("/", FORM, f"token={typed}"), ask(f"/?token={typed}")):
            assert "not this dashboard's token" in answer.text and not answer.cookie
    assert "<b>" not in ask('/"><b>?"><b>="><b>').text


def test_a_server_that_was_given_no_token_lets_nobody_in():
    assert not any(ask(f"/?token={typed}", token=None).cookie for typed in ("", "None"))


def test_two_dashboards_keep_a_cookie_each():
    cookies = [ask(f"/?token={each}", token=each).back["cookie"] for each in (TOKEN, OTHER)]
    assert all(ask("/", {"cookie": "; ".join(cookies)}, token=t).let_in for t in (TOKEN, OTHER))


def test_behind_a_proxy_the_cookie_keeps_to_its_prefix_and_to_https():
    url = "https://lab.example.org/worldlab"
    answer = ask(f"/worldlab/?token={TOKEN}", url=url)
    assert "Path=/worldlab;" in answer.cookie and "Secure" in answer.cookie
    assert ask("/worldlab/", answer.back | {"origin": "https://lab.example.org"}, url=url).let_in
