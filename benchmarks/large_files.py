"""A checkpoint goes in and comes back, while another script logs.

python -m benchmarks.large_files [GB] [sqlite|postgresql|folder|s3]...

It needs four times that size free in TMPDIR. For s3, WORLDLAB_TEST_WEED names SeaweedFS's `weed`.
"""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from tests.support.programs import S3, WORLDLAB, Postgres

PLACES = ["sqlite", "postgresql", "folder", "s3"]
PEAK = """
import json, re, resource, sys, time, worldlab
def peak_mb():
    own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    return (own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6
"""
SAVES = """
run = worldlab.track("saves", capture=False)
run.flush()
start = time.perf_counter()
run.artifact(sys.argv[1], "last.pt")
call = time.perf_counter() - start
run.finish()
print(json.dumps([run.id, call, time.perf_counter() - start, peak_mb()]))
"""
LOADS = """
start = time.perf_counter()
worldlab.open().download(sys.argv[1], sys.argv[2])
print(json.dumps([time.perf_counter() - start, peak_mb()]))
"""
# For each line that it is sent, it gives how long each point since the last took to be committed.
LOGS = """
import select
with worldlab.track("logs", capture=False) as run:
    waits = []
    while True:
        start = time.perf_counter()
        run.log({"loss": 1.0})
        assert run.flush()
        waits.append(time.perf_counter() - start)
        if select.select([sys.stdin], [], [], 0.05)[0]:
            if not sys.stdin.readline():
                break
            print(json.dumps(waits), flush=True)
            waits = []
"""


def sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def plain(file: Path) -> tuple[float, float]:
    """The seconds to hash and copy a file: until the copy is in the cache, and until it is safe."""
    start = time.perf_counter()
    sha256(file)
    copy = shutil.copyfile(file, file.with_name("copy"))
    cached = time.perf_counter() - start
    with copy.open("rb") as opened:
        os.fsync(opened.fileno())
    safe = time.perf_counter() - start
    copy.unlink()
    return cached, safe


def measure(place: str, file: Path, stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    db, store = str(folder / "lab.db"), str(folder / "files") if place == "folder" else None
    if place == "postgresql":
        db = stack.enter_context(closing(Postgres(durable=True))).new_database()
    if place == "s3":
        server = stack.enter_context(closing(S3()))
        with server.files().open_output_stream("bucket/warm-up") as first:
            first.write(bytes(1 << 20))
        store = server.url("files")
    where = {"WORLDLAB_DB": db, "WORLDLAB_SPOOL": str(folder / "spool")}
    options = {"env": os.environ | S3.environment | where, "text": True}
    if store:
        subprocess.run(
            [*WORLDLAB, "db", "store", store], capture_output=True, check=True, **options
        )

    def script(code: str, *arguments: object) -> list:
        command = [sys.executable, "-c", PEAK + code, *map(str, arguments)]
        return json.loads(subprocess.check_output(command, **options))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PEAK + LOGS], **pipes, **options) as other:

        def waits() -> str:
            print(file=other.stdin, flush=True)
            found = json.loads(other.stdout.readline())
            return f"median {statistics.median(found) * 1e3:.0f}, most {max(found) * 1e3:.0f} ms"

        waits()
        (cached, safe), beside_copy = plain(file), waits()
        (run_id, call, stored, peak_mb), beside_ours = script(SAVES, file), waits()
    loaded, loading_mb = script(LOADS, run_id, folder / "back")
    assert sha256(folder / "back/last.pt") == sha256(file)
    print(
        f"{place}, at a load of {os.getloadavg()[0]:.1f}: the same hash came back\n"
        f"  hash and copy {cached:.1f} s, or {safe:.1f} s with fsync\n"
        f"  stored in {stored:.1f} s, of which the call took {call:.1f} s, in {peak_mb:.0f} MB: "
        f"{stored / cached:.2f} times, or {stored / safe:.2f}\n"
        f"  downloaded in {loaded:.1f} s, in {loading_mb:.0f} MB\n"
        f"  another script's commits: {beside_ours}; beside the plain copy: {beside_copy}",
        flush=True,
    )


def main(gigabytes: str = "5", *places: str) -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with (file := Path(folder, "last.pt")).open("wb") as opened:
            for _ in range(round(float(gigabytes) * 100)):
                opened.write(rng.bit_generator.random_raw(1_250_000))
            os.fsync(opened.fileno())
        for place in places or PLACES:
            with ExitStack() as stack:
                measure(place, file, stack)


if __name__ == "__main__":
    main(*sys.argv[1:])
