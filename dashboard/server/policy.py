"""Who may see the dashboard and change things through it. The launcher hands this to the pages."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from ...core.basics.errors import InputError
from ...core.basics.text import read_toml

VARIABLE = "WORLDLAB_DASHBOARD"

_AUTH = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
_LEAST_SECRET = 32


@dataclass(frozen=True)
class Policy:
    """Visitors need to sign in if there is a `login` file, and otherwise need the `token`."""

    writes: bool = False
    login: str | None = None
    token: str | None = field(default=None, repr=False)
    url: str | None = None
    """The dashboard's address at a proxy."""
    credentials: str = ""
    """The folder that remembers who has signed out."""

    def to_environment(self) -> dict[str, str]:
        """The policy as environment variables, for the server's process."""
        return {VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def current(cls) -> Self:
        """If the server was started some other way, it has no token and lets nobody in."""
        return cls(**json.loads(os.environ.get(VARIABLE, "{}")))


@dataclass(frozen=True)
class Login:
    """A login file: Streamlit's own [auth] table, and the list of who is allowed."""

    allowed: list[str]
    url: str
    """The dashboard's address, as visitors see it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises InputError without repeating any secret."""
        if path.suffix != ".toml":
            raise InputError(f"The name of the login file {path} must end in .toml.")
        values = read_toml(path)
        auth, allowed = values.get("auth"), values.get("allowed")
        if not isinstance(allowed, list) or not all(isinstance(each, str) for each in allowed):
            raise InputError(
                f'{path} needs allowed = ["name@example.org"], above its [auth] table.'
            )
        for key in _AUTH:
            if not isinstance(auth, dict) or not isinstance(auth.get(key), str) or not auth[key]:
                raise InputError(f"{path} needs {key} in its [auth] table.")
        assert isinstance(auth, dict)
        if len(auth["cookie_secret"]) < _LEAST_SECRET:
            raise InputError(
                f"{path}: cookie_secret must be {_LEAST_SECRET} or more random characters."
            )
        address = urlsplit(auth["redirect_uri"])
        if not address.hostname or not address.path.endswith("/oauth2callback"):
            raise InputError(
                f"{path}: redirect_uri must be the dashboard's address + /oauth2callback."
            )
        return cls(allowed, auth["redirect_uri"].removesuffix("/oauth2callback"))

    def admits(self, claims: Mapping[str, Any]) -> str | None:
        """The name under which someone is listed: an email that is verified, or sub:SUBJECT."""
        email, verified = (
            str(claims.get("email", "")),
            claims.get("email_verified") in (True, "true"),
        )
        if verified and email.isascii() and email.lower() in map(str.lower, self.allowed):
            return email or None
        subject = f"sub:{claims.get('sub')}"
        return subject if subject in self.allowed else None
