"""Run Streamlit, on loopback unless told otherwise, with nothing sent anywhere."""

import errno
import ipaddress
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from ...core.basics.errors import InputError
from ...db.engine.location import VARIABLE, Location
from .credentials import Credentials
from .policy import Login, Policy

ADDRESS = "127.0.0.1"

_PORTS = range(8501, 8601)
_START_SECONDS = 60
_REDIRECT = '<!doctype html><meta http-equiv="refresh" content="0; url={}">'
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
    entrance: str = field(repr=False)
    """The address to print: the one that visitors use, with the token if there is one."""
    process: subprocess.Popen[bytes]

    @contextmanager
    def opened_in_browser(self) -> Iterator[None]:
        """Only where there is a screen; otherwise Python would start a text browser.

        Any account can read a browser's command line, so it gets a private file that leads here.
        """
        has_screen = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ)
        with ExitStack() as stack:
            with suppress(OSError):  # the address is printed too
                if sys.platform == "darwin" or has_screen:
                    # A snap, such as Ubuntu's browser, sees neither /tmp nor hidden folders.
                    folder = Path.home() if (Path.home() / "snap").is_dir() else None
                    page = stack.enter_context(
                        tempfile.NamedTemporaryFile("wb", 0, suffix="-worldlab.html", dir=folder)
                    )
                    page.write(_REDIRECT.format(escape(self.entrance)).encode())
                    webbrowser.open(Path(page.name).as_uri())
            yield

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
    state: Path,
    login: Path | None = None,
    no_login: bool = False,
    read_only: bool = False,
    url: str | None = None,
) -> Iterator[Server]:
    """The dashboard, for the length of the block.

    `state` is the folder for what outlasts a restart, and `url` is the address at a proxy.
    """
    public = _public_address(url, login)
    options = _access_options(host, public, login, no_login)
    prefix = public.path.rstrip("/") if public else ""
    if public:
        # A proxy may rewrite Host, and then a visitor's page seems to come from another site.
        options += [f"--server.corsAllowedOrigins={public.scheme}://{public.netloc}"]
        options += [f"--server.baseUrlPath={prefix}"] if prefix else []
    port = _free_port(host, port)
    (credentials := Credentials(state.resolve() / "dashboard")).prepare()
    writes = not (read_only or no_login)
    policy = Policy(
        writes=writes,
        login=str(login.resolve()) if login else None,
        token=None if login else credentials.token(location, writes),
        url=public.geturl().rstrip("/") if public else None,
        credentials=str(credentials.folder),
    )
    direct = f"http://{f'[{host}]' if ':' in host else host}:{port}{prefix}"
    entrance = (policy.url or direct) + (f"/?token={policy.token}" if policy.token else "")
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
        yield Server(direct, entrance, process)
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


def _access_options(
    host: str, public: SplitResult | None, login: Path | None, no_login: bool
) -> list[str]:
    """Streamlit's options for who may connect. Refuses to serve others unless that was meant."""
    try:
        local = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if login and no_login:
        raise InputError("Give --login or --no-login, and not both.")
    if not (login or no_login) and (public or not local):
        raise InputError(
            f"On {public.hostname if public else host} others can reach the dashboard. "
            "Give --login FILE, or --no-login to let anyone with its token read the whole database."
        )
    # Another site's page must not reach the data by pointing its own name at this address.
    names = [] if no_login else [ADDRESS, "localhost", host, *([public.hostname] if public else [])]
    options = [f"--server.allowedHosts={name}" for name in names]
    if login:
        _check_private(login)
        options += [f"--secrets.files={login.resolve()}"]
    return options


def _check_private(login: Path) -> None:
    """A file of root's may reach a service through its group."""
    found = login.stat()
    if found.st_mode & (0o007 if found.st_uid == 0 else 0o077):
        raise InputError(
            f"Other accounts can open {login}, and its cookie_secret lets them sign in as anyone. "
            f"Choose a new cookie_secret, and run: chmod 600 {shlex.quote(str(login))}"
        )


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
