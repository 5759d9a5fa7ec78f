"""Which GPUs can really be used, and which of them each job gets."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from ...core.basics.errors import InputError

_PROBE_SECONDS = 120
# Counting devices proves nothing under an old driver, so this computes on each.
_PROBE = """
import torch
torch.cuda.init()
for index in range(torch.cuda.device_count()):
    try:
        (torch.ones(1, device=f"cuda:{index}") + 1).item()
        print(f"cuda:{index}", flush=True)
    except RuntimeError as error:
        failure = error
if "failure" in dir():
    raise failure
"""
_MPS_PROBE = "import torch; (torch.ones(1, device='mps') + 1).item(); print('mps')"


@dataclass(frozen=True)
class Gpus:
    """The devices that work, and why there are none or no more."""

    usable: Sequence[str] = ()
    reason: str = ""


@cache
def probe() -> Gpus:
    """Try each GPU in a process of its own, since touching CUDA here would make forking unsafe."""
    import torch

    if not (torch.version.cuda or torch.version.hip):
        return Gpus(reason="this torch was built without CUDA")
    return _try(_PROBE, "CUDA")


@cache
def probe_mps() -> Gpus:
    """The same for Apple's GPU. It has no float64, and so is used only when asked for."""
    import torch

    if not torch.backends.mps.is_built():
        return Gpus(reason="this torch was built without MPS")
    return _try(_MPS_PROBE, "MPS")


def _try(code: str, name: str) -> Gpus:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Gpus(reason=f"{name} did not answer in {_PROBE_SECONDS} s")
    errors = re.findall(r"^\w*Error: (.*)", done.stderr, re.M)
    reason = errors[-1] if errors else f"its probe ended with status {done.returncode}"
    usable = re.findall(r"^(?:cuda:\d+|mps)$", done.stdout, re.M)
    return Gpus(usable, reason.rstrip(".")[:300] if done.returncode else "")


def named(device: str) -> list[str]:
    """The devices that `--device` stands for here. Raises InputError if none of them works."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise InputError(f"Expected --device auto, cpu, cuda, cuda:N or mps, but got {device!r}.")
    if device == "cpu":
        return [device]
    gpus = probe_mps() if device == "mps" else probe()
    found = [each for each in gpus.usable if device in ("auto", "cuda", each)]
    if not found and device != "auto":
        why = gpus.reason or f"torch finds {len(gpus.usable)} CUDA devices here"
        raise InputError(f"Cannot use --device {device}: {why}.")
    return found or ["cpu"]


def kinds(device: str) -> list[str]:
    """The values of `--needs` whose runs a worker started with `--device` takes."""
    own = named(device)[0].partition(":")[0]
    return ["cpu", "cuda"] if (device, own) == ("auto", "cuda") else [own]


def remark(device: str) -> str | None:
    """Why `auto` passes over a GPU, unless torch simply has none to offer."""
    reason = probe().reason if device == "auto" else ""
    absent = re.search("without CUDA|no NVIDIA driver|No (CUDA|HIP) GPUs", reason)
    return f"A GPU here is not used: {reason}." if reason and not absent else None


def least_busy(device: str, needs: str | None, in_use: Sequence[str]) -> str:
    """The device for one more job, beside those that the others have."""
    return "cpu" if needs == "cpu" else min(named(device), key=in_use.count)


def check_forkable(device: str) -> None:
    """Raise InputError if a child forked from this process could not use the device."""
    import torch

    if device.startswith("cuda") and torch.cuda.is_initialized():
        raise InputError(
            "CUDA was started in the worker itself, so its jobs cannot use a GPU. An experiment's "
            "module must not touch the GPU while it is imported."
        )


@contextmanager
def repeatable(device: str) -> Iterator[None]:
    """Make `device` the current one, and ask for the algorithms that repeat their numbers."""
    import torch

    if not device.startswith("cuda"):
        yield
        return
    # cuBLAS reads it when it starts; without it cuDNN's recurrent networks differ between runs.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    cudnn = torch.backends.cudnn
    flags = cudnn.deterministic, cudnn.benchmark
    asked_already = torch.are_deterministic_algorithms_enabled()
    cudnn.deterministic, cudnn.benchmark = True, False
    if not asked_already:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with torch.cuda.device(device):
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = flags
        if not asked_already:
            torch.use_deterministic_algorithms(False)
