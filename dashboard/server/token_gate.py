"""Let in only those who have the token: first in the address or a form, and then in a cookie."""

import hmac
from html import escape
from importlib import resources
from string import Template
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...core.basics.hashing import digest

_COOKIE_SECONDS = 365 * 24 * 3600
_FORM = "application/x-www-form-urlencoded"
_MOST_FORM_BYTES = 4096
_HEADERS = {"Cache-Control": "no-store"}


class TokenGate:
    """ASGI middleware, in front of every route. `url` is the dashboard's address at a proxy."""

    def __init__(self, app: ASGIApp, token: str | None, url: str | None) -> None:
        self._app, self._token, self._public = app, token, urlsplit(url or "")
        # A browser keeps one set of cookies for all of a host's ports, and a tunnel changes the
        # port. So the name follows the token.
        self._cookie = f"worldlab-{digest(token)[:8]}"
        self._form = Template((resources.files(__package__) / "token.html").read_text("utf-8"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp
        if scope["type"] == "http":
            answer = await self._answer(Request(scope, receive))
        elif scope["type"] == "lifespan" or self._has_cookie(HTTPConnection(scope)):
            answer = self._app
        else:
            answer = WebSocketClose()
        await answer(scope, receive, send)

    async def _answer(self, request: Request) -> ASGIApp:
        known, offered = self._has_cookie(request), request.query_params.get("token")
        # Streamlit's own pages post no forms. Ours may be sent after another tab was let in.
        if request.method == "POST" and request.headers.get("content-type") == _FORM:
            offered = await _typed(request)
        if known and offered is None:
            return self._app
        address = _without_token(request)
        if known or self._is_token(offered):
            return self._admitted(address)
        refusal = "" if offered is None else "That is not this dashboard's token."
        page = self._form.substitute(address=escape(address), refusal=refusal)
        return HTMLResponse(page, 403, _HEADERS)

    def _is_token(self, text: str | None) -> bool:
        return bool(
            text and self._token and text.isascii() and hmac.compare_digest(text, self._token)
        )

    def _has_cookie(self, request: HTTPConnection) -> bool:
        """A browser also sends it for pages on this host's other ports, which Streamlit trusts."""
        origin = request.headers.get("origin")
        ours = (request.headers.get("host"), self._public.netloc or None)
        from_our_page = origin is None or origin.partition("://")[2] in ours
        return from_our_page and self._is_token(request.cookies.get(self._cookie))

    def _admitted(self, address: str) -> Response:
        response = RedirectResponse(address, 303, _HEADERS)
        response.set_cookie(
            self._cookie,
            self._token or "",
            max_age=_COOKIE_SECONDS,
            path=self._public.path.rstrip("/") or "/",
            secure=self._public.scheme == "https",
            httponly=True,
            samesite="lax",  # so that a link in a mail or a chat opens
        )
        return response


async def _typed(request: Request) -> str:
    """The token in the form, where the whole printed address may have been pasted."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_FORM_BYTES:
            return ""
    typed = parse_qs(body.decode("latin-1")).get("token", [""])[0]
    return typed.rpartition("token=")[2].strip()


def _without_token(request: Request) -> str:
    """The address that was asked for. With two slashes in front it would name another site."""
    path = "/" + quote(request.scope["path"].lstrip("/"))
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return f"{path}?{query}" if query else path
