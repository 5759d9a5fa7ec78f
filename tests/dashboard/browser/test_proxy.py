"""The dashboard behind a real nginx, configured by the example that the manual gives."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import oidc
from tests.support.pages import cells, drawn, handshake
from tests.support.programs import answers, free_port, program, until
from tests.support.tracking import track
from worldlab.dashboard.server.launch import serve
from worldlab.db.engine.location import locate

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples/nginx.conf"
PUBLIC_HOST = "127.0.0.2"


@contextmanager
def nginx(port, upstream):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    example = EXAMPLE.read_text().replace("8501", str(upstream))
    Path("nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {folders} server {{ listen {PUBLIC_HOST}:{port};\n{example}}} }}"
    )
    command = [program("nginx"), "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as server:
        try:
            until(lambda: answers(port, PUBLIC_HOST))
            yield
        finally:
            server.kill()


def test_signing_in_and_links_work_under_a_prefix_and_nothing_is_looked_up(tab, monkeypatch):
    run_id = track("behind-nginx", results={"r": 1})
    port, upstream = free_port(), free_port()
    url = f"http://{PUBLIC_HOST}:{port}/worldlab"
    with oidc.provider() as provider, socket.create_server(("127.0.0.1", 0)) as outside:
        # Whatever the server asked of any other host would come here instead.
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{outside.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1")
        login = oidc.login_file(port, provider.url)
        login.write_text(login.read_text().replace(f"http://127.0.0.1:{port}", url))
        with serve(locate(), upstream, state=Path(), login=login, url=url), nginx(port, upstream):
            # As Microsoft Entra does, it never says that the address is verified.
            provider.claims = {"sub": "AAAA-7", "email": "listed@example.org"}
            tab.goto(f"{url}/runs")
            tab.get_by_role("button", name="Sign in").click()
            expect(tab.get_by_text("sub:AAAA-7")).to_be_visible()
            login.write_text(login.read_text().replace("Listed@example.org", "sub:AAAA-7"))

            tab.goto(f"{url}/runs")
            expect(cells(drawn(tab), "rows").get_by_text("behind-nginx")).to_be_attached()
            link = cells(tab, "rows").get_by_text(f"run?id={run_id[:8]}").first.text_content()
            tab.evaluate("link => { window.location = link }", link)
            expect(tab.get_by_text("Provenance")).to_be_visible()
            assert tab.url.startswith(f"{url}/run?")

            assert handshake(url, f"http://{PUBLIC_HOST}:{port}") == 101
            assert handshake(url, "http://127.0.0.3") == 403
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


def test_with_no_login_the_token_is_needed_through_the_proxy_and_past_it(tab):
    track("behind-nginx", results={"r": 1})
    port, upstream = free_port(), free_port()
    url = f"http://{PUBLIC_HOST}:{port}/worldlab"
    with (
        serve(locate(), upstream, state=Path(), no_login=True, url=url) as server,
        nginx(port, upstream),
    ):
        assert handshake(url) == handshake(server.url) == 403
        tab.goto(server.entrance)
        expect(drawn(tab).get_by_text("behind-nginx").first).to_be_attached()
        assert tab.url.startswith(f"{url}/overview") and "token" not in tab.url
