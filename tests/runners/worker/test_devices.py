"""GPUs, with a stand-in for the torch that the probe finds. Nothing here needs a real one."""

import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

from tests.support.data import ask
from worldlab import Context
from worldlab.runners.worker import devices
from worldlab.runners.worker.process import Process

OLD_DRIVER = "The NVIDIA driver on your system is too old"
FAKE_TORCH = """
class cuda:
    def init():
        if {init_error!r}:
            raise RuntimeError({init_error!r})
    def device_count():
        return {count}
class ones:
    def __init__(self, size, device):
        if device == {broken!r}:
            raise RuntimeError("CUDA error: uncorrectable ECC error")
    def __add__(self, other):
        return self
    def item(self):
        return 2
"""


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    def install(count, init_error="", broken=""):
        Path("fake").mkdir()
        source = FAKE_TORCH.format(count=count, init_error=init_error, broken=broken)
        Path("fake/torch.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "fake"))
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
        devices.probe.cache_clear()

    yield install
    devices.probe.cache_clear()


def test_a_gpu_that_is_counted_but_cannot_compute_takes_no_run(cli, gpus):
    gpus(1, OLD_DRIVER)
    assert OLD_DRIVER in cli("worker", "--device=cuda", status=2).err
    cli("submit", "toy", "--needs=cuda")
    assert f"not used: {OLD_DRIVER}" in " ".join(cli("worker", "--until-empty").err.split())
    assert ask(None, "SELECT status FROM v_runs") == [("queued",)]


@pytest.mark.slow
def test_each_job_has_a_gpu_of_its_own_that_works(cli, gpus):
    gpus(3, broken="cuda:1")
    cli("submit", "toy", "--seeds=0,1")
    cli("submit", "toy", "--seeds=2", "--needs=cpu")
    assert "ECC error" in cli("worker", "--until-empty", "--jobs=3").err
    found = ask(None, "SELECT device FROM v_runs ORDER BY seed")
    assert found == [("cuda:0",), ("cuda:2",), ("cpu",)]
    assert "ECC error" in cli("worker", "--device=cuda:1", status=2).err


@pytest.mark.slow
def test_a_worker_in_which_cuda_has_started_fails_its_gpu_runs_with_the_reason(
    cli, gpus, monkeypatch
):
    gpus(1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert "must not touch the GPU" in " ".join(cli("run", "toy", status=1).err.split())


@pytest.mark.slow
def test_a_model_is_checked_on_the_device_that_was_asked_for(cli, gpus, monkeypatch):
    gpus(2)
    Path("mine.py").write_text(
        "class Mine:\n def predict(self, data): return data['actions'][:, 1:]"
    )

    def noting_the_device(seed, device, **named):
        Path(device).touch()
        return Context(seed, **named)

    monkeypatch.setattr("worldlab.runners.submission.Context", noting_the_device)
    model = ["intervention", "--set=model=mine:Mine", "--set=units=100"]
    cli("submit", *model, "--needs=cuda", "--db=other.db")
    cli("run", *model, "--device=cuda:1")
    assert sorted(file.name for file in Path().glob("c[up]*")) == ["cuda:0", "cuda:1"]


def test_a_gpu_run_asks_for_repeatable_algorithms_and_puts_the_flags_back(gpus, monkeypatch):
    gpus(1)
    monkeypatch.setattr("os.environ", environment := {})
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)

    def flags():
        cudnn = torch.backends.cudnn
        return cudnn.deterministic, cudnn.benchmark, torch.are_deterministic_algorithms_enabled()

    with devices.repeatable("cuda:0"):
        assert flags() == (True, False, True)
        assert environment["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
    assert flags() == (False, True, False)


def test_apples_gpu_is_tried_and_used_only_when_it_is_asked_for(cli, gpus, monkeypatch):
    gpus(0)
    monkeypatch.setattr(devices, "probe_mps", devices.probe_mps.__wrapped__)
    monkeypatch.setattr(torch.backends.mps, "is_built", lambda: False)
    assert "built without MPS" in cli("worker", "--device=mps", status=2).err
    monkeypatch.setattr(torch.backends.mps, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device", None)
    assert (devices.named("mps"), devices.named("auto")) == (["mps"], ["cpu"])
    with devices.repeatable("mps"):
        pass


def test_a_module_that_asks_whether_cuda_is_available_does_not_start_its_driver(cli, monkeypatch):
    """With a stand-in for a build with CUDA, whose count of devices is what starts the driver."""
    monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK", raising=False)
    asked = []
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: asked.append(1) or 1, False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert torch.cuda.is_available() and asked == [1]
    cli("--help")
    assert torch.cuda.is_available() and asked == [1]


def test_memory_is_counted_where_only_the_resident_size_is_told_as_on_macos(monkeypatch):
    def denied(self):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", denied)
    assert Process._memory_mb(SimpleNamespace(_pid=os.getpid())) > 50
