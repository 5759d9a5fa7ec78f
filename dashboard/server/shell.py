"""Put navigation.js into the HTML page that Streamlit sends."""

from html import escape
from importlib import resources

import streamlit as st
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# With these the answer could be compressed, or be the browser's own copy from before.
_WITHHELD = (b"accept-encoding", b"if-none-match", b"if-modified-since")


class WithNavigation:
    """ASGI middleware. It passes on all but the requests that a browser makes for a page."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        home = f"/{st.get_option('server.baseUrlPath').strip('/')}/".replace("//", "/")
        code = (resources.files(__package__) / "navigation.js").read_text("utf-8")
        self._head = f'<script data-home="{escape(home)}">{code}</script></head>'.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or b"text/html" not in dict(scope["headers"]).get(
            b"accept", b""
        ):
            await self._app(scope, receive, send)
            return
        is_page = False

        async def amended(message: Message) -> None:
            nonlocal is_page
            if message["type"] == "http.response.start":
                is_page = b"text/html" in dict(message["headers"]).get(b"content-type", b"")
                if is_page:
                    message["headers"] = [
                        h for h in message["headers"] if h[0] != b"content-length"
                    ]
            elif is_page:
                message["body"] = message["body"].replace(b"</head>", self._head, 1)
            await send(message)

        headers = [each for each in scope["headers"] if each[0] not in _WITHHELD]
        await self._app({**scope, "headers": headers}, receive, amended)
