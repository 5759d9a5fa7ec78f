"""Run Streamlit, on loopback unless told otherwise, with nothing sent anywhere."""

import errno
import ipaddress
import os
import re
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from ...core.basics.errors import InputError
from ...db.engine.location import VARIABLE, Location
from .policy import Login, Policy

ADDRESS = "127.0.0.1"

_PORTS = range(8501, 8601)
_START_SECONDS = 60
_OPTIONS = (
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--browser.gatherUsageStats=false",
    "--client.toolbarMode=viewer",
    "--client.showErrorLinks=false",
    "--client.showErrorDetails=type",
    "--runner.magicEnabled=false",
    "--logger.enableRich=false",  # or tracebacks go to stdout, which is not shown
    "--logger.level=warning",
    "--theme.light.primaryColor=#0072B2",
    "--theme.dark.primaryColor=#56B4E9",
)


@dataclass(frozen=True)
class Server:
    """A dashboard that is answering."""

    url: str
    process: subprocess.Popen[bytes]

    def open_browser(self) -> None:
        """Only where there is a screen; otherwise Python would start a text browser."""
        if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
            webbrowser.open(self.url)

    def wait(self) -> None:
        """Serve until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt):
            if status := self.process.wait():
                raise InputError(f"The dashboard stopped with status {status}.")


@contextmanager
def serve(
    location: Location,
    port: int | None = None,
    host: str = ADDRESS,
    *,
    login: Path | None = None,
    no_login: bool = False,
    read_only: bool = False,
    url: str | None = None,
) -> Iterator[Server]:
    """The dashboard, for the length of the block. `url` is its address at a proxy."""
    public = _public_address(url, login)
    policy, options = _access(host, public, login, no_login, read_only)
    prefix = public.path.rstrip("/") if public else ""
    if public:
        # A proxy may rewrite Host, and then a visitor's page seems to come from another site.
        options += [f"--server.corsAllowedOrigins={public.scheme}://{public.netloc}"]
        options += [f"--server.baseUrlPath={prefix}"] if prefix else []
    port = _free_port(host, port)
    script = str(Path(__file__).with_name("main.py"))
    # -P keeps the user's own files, such as a random.py, off the import path.
    command = [
        sys.executable,
        "-P",
        "-m",
        f"{__spec__.parent}.offline",
        "run",
        script,
        f"--server.port={port}",
        f"--server.address={host}",
        *_OPTIONS,
        *options,
    ]
    environment = os.environ | {VARIABLE: location.with_password()} | policy.to_environment()
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _await(process, host, port)
        yield Server(f"http://{f'[{host}]' if ':' in host else host}:{port}{prefix}", process)
    finally:
        signal.signal(signal.SIGTERM, before)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()


def _public_address(url: str | None, login: Path | None) -> SplitResult | None:
    """Where visitors find the dashboard: at `url`, or where the login file sends them back to."""
    signed_in_at = Login.read(login).url if login else None
    if url and signed_in_at and url.rstrip("/") != signed_in_at:
        raise InputError(f"{login}: redirect_uri must be {url.rstrip('/')}/oauth2callback.")
    if not (address := url or signed_in_at):
        return None
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~-]+)*/?", address):
        raise InputError(f"Expected a URL such as https://example.org/worldlab, not {address!r}.")
    return urlsplit(address)


def _access(
    host: str, public: SplitResult | None, login: Path | None, no_login: bool, read_only: bool
) -> tuple[Policy, list[str]]:
    """The pages' policy, and Streamlit's options."""
    try:
        local = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if login and no_login:
        raise InputError("Give --login or --no-login, and not both.")
    if not (login or no_login) and (public or not local):
        raise InputError(
            f"On {public.hostname if public else host} others can reach the dashboard. "
            "Give --login FILE, or --no-login to let anyone who reaches it read the whole database."
        )
    # Another site's page must not reach the data by pointing its own name at this address.
    names = [] if no_login else [ADDRESS, "localhost", host, *([public.hostname] if public else [])]
    options = [f"--server.allowedHosts={name}" for name in names]
    options += [f"--secrets.files={login.resolve()}"] if login else []
    return Policy(not (read_only or no_login), str(login.resolve()) if login else None), options


def _free_port(host: str, wanted: int | None) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in [wanted] if wanted else _PORTS:
        try:
            with socket.create_server((host, port), family=family):
                return port
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise InputError(f"{host} is not an address of this machine.") from None
    raise InputError(f"Port {port} is in use or not allowed; choose another with --port.")


def _await(process: subprocess.Popen[bytes], host: str, port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return
        time.sleep(0.1)
    raise InputError("The dashboard did not start; any message from Streamlit is above.")
