"""Small experiments that misbehave on request, installed by entry point as a user's would be."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import worldlab
from worldlab.core.contract.experiment import Need
from worldlab.core.settings.user_code import UserCode


class ToyConfig(worldlab.Config):
    scale: float = 1.0
    act: str = ""
    folder: str = ""
    code: UserCode | None = None


def wait_at_gate(folder):
    """Say which process this is, then wait until the test opens the gate."""
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    (folder / f"pids-{os.getpid()}-{helper.pid}").touch()
    deadline = time.monotonic() + 120
    while not (folder / "gate").exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def run(config, context):
    context.channels.grant("toy")
    if config.act == "fails once":
        first = not Path(config.folder, "tried").exists()
        Path(config.folder, "tried").touch()
        for step in range(10 if first else 5):
            yield worldlab.CurvePoint("toy", "loss", step, 100 if first else 1)
        if first:
            yield worldlab.CurvePoint("toy", "first only", 0, 1)
            raise RuntimeError("The first attempt fails.")
    total, start = (context.saved.arrays["total"], 3) if context.saved else (0.0, 0)
    print(f"starting at step {start}")
    for step in range(start, 6):
        total = total + config.scale * (context.seed + 1)
        yield worldlab.CurvePoint("toy", "total", step, total)
        if step == 2:
            context.save(worldlab.Bundle({"total": np.array(total)}))
            if config.act == "stubborn":
                signal.signal(signal.SIGTERM, lambda *_: print("asked to stop"))
            if config.act in ("wait", "stubborn"):
                wait_at_gate(Path(config.folder))
    if config.act == "divide":
        total /= 0
    if config.act == "exit":
        os._exit(0)
    if config.act == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if config.act == "tell":
        secret = Path(config.folder, "secret").read_text()
        os.write(2, f"{secret} \0 {os.environ.get('WORLDLAB_DB')}\n".encode() + b"\xff\n")
        raise RuntimeError(secret)
    if config.act == "shout":
        for _ in range(60_000):
            print("x" * 99)
    if config.act == "bar":
        for percent in range(60_001):
            print(f"\r{percent:>99}", end="")
        print("\r\ndone")
    if config.act == "fork":
        held = np.ones(50_000_000)
        for _ in range(3):
            if not os.fork():
                time.sleep(60)
        wait_at_gate(Path(config.folder))
        total = held[0]
    if config.act == "weigh":
        yield worldlab.Artifact("weights", Path("weights"))
        Path("weights").unlink()
    if config.act == "threads":
        total = sys.modules["torch"].get_num_threads()
    if config.code:
        total = config.code.load()
    yield worldlab.Artifact("note.txt", str(total).encode())
    yield worldlab.Result(method="toy", metric="total", value=total, n=6, population="steps")


def sequel(config, context):
    context.channels.grant("toy")
    if config.act == "weigh":
        Path("handed on").write_bytes(context.upstream.artifacts["weights"])
    value = float(context.upstream.artifacts["note.txt"]) + context.upstream.evidence.value(
        "toy", "total"
    )
    yield worldlab.Result(
        method="toy", metric="total", value=value * config.scale, n=1, population="runs"
    )


METRICS = [worldlab.Metric("total", "A sum", "higher")]
POSITIVE = worldlab.Claim(
    "It is positive", lambda run: worldlab.Finding(run.value("toy", "total") > 0, {})
)
TOY = worldlab.Experiment(
    name="toy", question="?", config=ToyConfig, run=run, metrics=METRICS, claims=[POSITIVE]
)
SEQUEL = worldlab.Experiment(
    name="toy-sequel",
    question="?",
    config=ToyConfig,
    run=sequel,
    metrics=METRICS,
    needs=lambda config: Need("toy", {"act": config.act}),
)
