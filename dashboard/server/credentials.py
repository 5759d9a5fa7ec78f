"""What a dashboard remembers across restarts: the secret behind its tokens, and who signed out."""

import hmac
import os
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...db.engine.location import Location

_SECRET_BYTES = 32
# A provider's clock may be behind ours, and some date a sign-in minutes early on purpose.
_SKEW_SECONDS = 600


@dataclass(frozen=True)
class Credentials:
    """A folder that only its owner can read, shared by all the dashboards that they start."""

    folder: Path

    @property
    def _secret(self) -> Path:
        return self.folder / "secret"

    def prepare(self) -> None:
        """Make a secret, unless there is a whole one that nobody else could have read."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            found = self._secret.stat() if self._secret.exists() else None
            if not found or found.st_mode & 0o077 or found.st_size != _SECRET_BYTES:
                descriptor, new = tempfile.mkstemp(dir=self.folder)
                with open(descriptor, "wb") as file:
                    file.write(secrets.token_bytes(_SECRET_BYTES))
                os.replace(new, self._secret)
        except OSError as error:
            raise InputError(
                f"The dashboard cannot keep its secret in {self.folder} ({error.strerror}); "
                "set XDG_STATE_HOME to a folder that you can write to."
            ) from None

    def token(self, location: Location, writes: bool) -> str:
        """A token that is shared for one database, or for reading, opens nothing more."""
        opens = digest([str(location), writes]).encode()
        return hmac.digest(self._secret.read_bytes(), opens, "sha256")[:16].hex()

    def sign_out(self, claims: Mapping[str, Any]) -> None:
        """Streamlit only clears the cookie: other tabs, and any copy of it, would go on working."""
        self._marker(claims).touch(0o600)

    def is_signed_out(self, claims: Mapping[str, Any]) -> bool:
        """Also true of a sign-in that is older than this folder, which cannot vouch for it."""
        try:
            too_old = claims.get("iat", 0) < self._secret.stat().st_mtime - _SKEW_SECONDS
            return too_old or self._marker(claims).exists()
        except OSError:
            return True

    def _marker(self, claims: Mapping[str, Any]) -> Path:
        """The same in every tab that one sign-in serves, and different after the next."""
        sign_in = digest([claims.get(name) for name in ("sub", "nonce", "iat")])
        return self.folder / f"signed-out-{sign_in}"
