"""Where the database is, said without its password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ...core.basics.errors import InputError
from ...core.settings import masks

VARIABLE = "WORLDLAB_DB"
DEFAULT = "worldlab.db"

_SECRET_OPTIONS = ("password", "sslpassword")
_NETWORK_FILESYSTEMS = ("nfs", "lustre", "cifs", "smb", "gpfs", "beegfs", "ceph", "fuse.sshfs")
# The text that was given is never repeated, since a password could be anywhere in it.
_MALFORMED = (
    "Expected the database as a file path or postgresql://USER:PASSWORD@HOST:PORT/NAME, "
    "with any @ : / ? in the password percent-encoded."
)


@dataclass(frozen=True)
class Location:
    """A SQLite file, or a PostgreSQL URL."""

    path: Path | None = None
    url: URL | None = field(default=None, repr=False)

    def __str__(self) -> str:
        if self.url is None:
            return str(self.path)
        url = self.url.set(drivername="postgresql").difference_update_query(_SECRET_OPTIONS)
        return url.render_as_string(hide_password=True)

    def with_password(self) -> str:
        """For the environment of another process of ours; never for a command line."""
        return self.url.render_as_string(hide_password=False) if self.url else str(self.path)

    def secrets(self) -> list[str]:
        """Each spelling of the password that could turn up in output."""
        if self.url is None:
            return []
        options = [
            value for key in _SECRET_OPTIONS for value in self.url.normalized_query.get(key, ())
        ]
        found = filter(None, [self.url.password, *options, os.environ.get("PGPASSWORD")])
        spellings = {form for secret in found for form in (secret, quote(secret, safe=""))}
        return sorted(spellings, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        """`text` without the password, however short that is, or any other secret."""
        masks.remember_surroundings()
        return masks.text(text, self.secrets())

    def network_filesystem(self, mounts: Path = Path("/proc/mounts")) -> str | None:
        """The kind of shared disk that the SQLite file is on, where its locks cannot be trusted."""
        if self.path is None or not mounts.exists():
            return None
        rows = [line.split() for line in mounts.read_text(errors="replace").splitlines()]
        kinds = {Path(row[1].replace("\\040", " ")): row[2] for row in rows}
        kind = next((kinds[folder] for folder in self.path.parents if folder in kinds), "")
        return kind if kind.startswith(_NETWORK_FILESYSTEMS) else None


def locate(given: str | os.PathLike[str] | None = None) -> Location:
    """The argument, else WORLDLAB_DB, else worldlab.db in the current folder."""
    text = os.fspath(given or os.environ.get(VARIABLE) or DEFAULT)
    if text.startswith("sqlite:///"):
        text = text.removeprefix("sqlite:///")
    elif "://" in text or re.search(r"^postgres(ql)?:|\b(password|dbname)=|:[^/]*@", text):
        return Location(url=_postgres_url(text))
    if text in ("", ":memory:"):
        raise InputError("Workers need a database that lasts; give a file path.")
    return Location(path=Path(text).expanduser().resolve())


def _postgres_url(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(_MALFORMED) from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"worldlab uses SQLite or PostgreSQL, not {url.get_backend_name()}.")
    # A bare @ or / in the password moves its tail into the host or the name, which messages show.
    if "@" in f"{url.host}{url.database}" or not url.database:
        raise InputError(_MALFORMED)
    return url.set(drivername="postgresql+psycopg")
