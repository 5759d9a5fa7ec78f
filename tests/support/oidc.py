"""A stand-in OpenID Connect provider on loopback. It signs in whoever `claims` describes."""

import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (_, _, path, query, _) = self.server, urlsplit(self.path)
        if path == "/authorize":
            asked = dict(parse_qsl(query))
            back = urlencode({"code": asked["nonce"], "state": asked["state"]})
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{back}")
            self.end_headers()
        elif path == "/keys":
            self.answer({"keys": [server.key.as_dict(private=False)]})
        else:
            ends = {
                "authorization_endpoint": "authorize",
                "token_endpoint": "token",
                "jwks_uri": "keys",
            }
            self.answer({"issuer": server.url} | {k: f"{server.url}/{v}" for k, v in ends.items()})

    def do_POST(self):
        server, now = self.server, int(time.time())
        code = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))[
            "code"
        ]
        claims = {"iss": server.url, "aud": "worldlab", "iat": now, "exp": now + 600, "nonce": code}
        token = jwt.encode({"alg": "RS256", "kid": "k"}, claims | server.claims, server.key)
        self.answer({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.claims = f"http://127.0.0.1:{server.server_port}", {}
        server.key = RSAKey.generate_key(2048, {"kid": "k"})
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def login_file(port, issuer, allowed='"Listed@example.org"'):
    Path("login.toml").write_text(
        f'allowed = [{allowed}]\n[auth]\nredirect_uri = "http://127.0.0.1:{port}/oauth2callback"\n'
        f'cookie_secret = "{secrets.token_hex()}"\nclient_id = "worldlab"\nclient_secret = "s"\n'
        f'server_metadata_url = "{issuer}/.well-known/openid-configuration"\n'
    )
    Path("login.toml").chmod(0o600)
    return Path("login.toml")
