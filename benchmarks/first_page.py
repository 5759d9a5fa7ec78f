"""How soon a new server shows Overview, beside the server of an earlier commit.

python -m benchmarks.first_page COMMIT

Each serves a database that it filled itself, with a small study of every experiment.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.programs import free_port

from .browsing import browser

ROOT, ROUNDS = Path(__file__).parents[1], 5
FILL = """
from pathlib import Path
from tests.support import everything
everything.fill(Path("filled.db").resolve(), Path.cwd())
"""


def environment(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": f"{checkout / '.src'}{os.pathsep}{checkout}"}


def first_page(checkout: Path, folder: Path, page: Any, pause: float) -> float:
    """Seconds until the page is whole: from the command, or from a click after a pause."""
    port, start = free_port(), time.perf_counter()
    command = [sys.executable, "-m", "worldlab", "dashboard", "--db=filled.db", f"--port={port}"]
    merged: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment(checkout), **merged) as server:
        try:
            printed = next(line for line in server.stdout or () if str(port) in line)
            (address,) = re.findall(r"http://[^\s;]+", printed)
            if pause:
                time.sleep(pause)
                start = time.perf_counter()
            page.goto(address)
            page.get_by_role("link", name="probe", exact=True).first.wait_for(timeout=120_000)
            page.locator("[data-test-script-state=notRunning]").wait_for(state="attached")
            return time.perf_counter() - start
        finally:
            page.goto("about:blank")
            server.terminate()


def main(commit: str) -> None:
    with tempfile.TemporaryDirectory() as name, browser() as chromium:
        earlier = Path(name, "earlier")
        subprocess.run(["git", "clone", "-q", ROOT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "-q", commit], check=True)
        folders = {earlier: Path(name, "then"), ROOT: Path(name, "now")}
        for checkout, folder in folders.items():
            folder.mkdir()
            fill = [sys.executable, "-c", FILL]
            subprocess.run(fill, cwd=folder, env=environment(checkout), check=True)
        page = chromium.new_page()
        for pause, since in ((0, "the command"), (3, "a click, 3 s after the address is printed")):
            rounds = [[first_page(*c, page, pause) for c in folders.items()] for _ in range(ROUNDS)]
            then, now = map(statistics.median, zip(*rounds, strict=True))
            print(f"From {since}: {then:.1f} s at {commit}, {now:.1f} s now, {now / then:.2f} ×")


if __name__ == "__main__":
    main(sys.argv[1])
