"""Run Streamlit on loopback, with nothing sent anywhere."""

import os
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

from worldlab.core.errors import InputError
from worldlab.db.location import VARIABLE, Location

ADDRESS = "127.0.0.1"

_PORTS = range(8501, 8601)
_START_SECONDS = 60
_OPTIONS = (
    f"--server.address={ADDRESS}",
    # Another site's page must not reach the data by pointing its own name at loopback.
    f"--server.allowedHosts={ADDRESS}",
    "--server.allowedHosts=localhost",
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--browser.gatherUsageStats=false",
    "--client.toolbarMode=viewer",
    "--client.showErrorLinks=false",
    "--runner.magicEnabled=false",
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
        """Until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt):
            if status := self.process.wait():
                raise InputError(f"The dashboard stopped with status {status}.")


@contextmanager
def serve(location: Location, port: int | None = None) -> Iterator[Server]:
    """The dashboard, for the length of the block."""
    port = _free_port(port)
    script = str(Path(__file__).with_name("main.py"))
    # -P keeps the user's own files, such as a random.py, off the import path.
    command = [
        sys.executable,
        "-P",
        "-m",
        "streamlit",
        "run",
        script,
        f"--server.port={port}",
        *_OPTIONS,
    ]
    environment = os.environ | {VARIABLE: location.with_password()}
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _await(process, port)
        yield Server(f"http://{ADDRESS}:{port}", process)
    finally:
        signal.signal(signal.SIGTERM, before)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _PORTS:
        with suppress(OSError), socket.create_server((ADDRESS, port)):
            return port
    raise InputError(f"Port {port} is in use or not allowed; choose another with --port.")


def _await(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((ADDRESS, port), timeout=1):
            return
        time.sleep(0.1)
    raise InputError("The dashboard did not start; any message from Streamlit is above.")
