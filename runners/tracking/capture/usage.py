"""Samples of the processor time, memory and GPUs that a script and its children use."""

import time
from contextlib import suppress
from functools import cache
from typing import Any

# Often at first and then less so, which gives a run of a day about 1,500 samples.
_SHORTEST_SECONDS, _LONGEST_SECONDS, _SHARE_OF_AGE = 2.0, 60.0, 0.05


class Usage:
    """The first sample is two seconds in, so a short script has none and loads nothing for it."""

    def __init__(self) -> None:
        self._began = self._sampled = time.monotonic()
        self._own_seconds = time.process_time()
        self._children_seconds: dict[int, float] = {}
        self._wall_began = time.time()

    def collect(self, *, last: bool) -> dict[str, Any]:
        """A sample if one is due, as a part of `Changes`."""
        moment = time.monotonic()
        wait = min(max((moment - self._began) * _SHARE_OF_AGE, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        if last or (elapsed := moment - self._sampled) < wait:
            return {}
        self._sampled = moment
        busy_seconds, memory_bytes, pids = self._processes()
        sample = {"cpu_percent": 100 * busy_seconds / elapsed, "memory_mb": memory_bytes / 2**20}
        return {"usage": {time.time(): sample | _gpus(pids)}}

    def _processes(self) -> tuple[float, int, set[int]]:
        """Processor time since the last sample, resident memory, and the ids of the processes."""
        import psutil

        own, before = psutil.Process(), self._children_seconds
        busy_seconds = time.process_time() - self._own_seconds
        self._own_seconds += busy_seconds
        memory_bytes, self._children_seconds = own.memory_info().rss, {}
        for child in own.children(recursive=True):
            with suppress(psutil.Error):
                spent = self._children_seconds[child.pid] = sum(child.cpu_times()[:2])
                older = child.create_time() < self._wall_began - 1
                busy_seconds += max(spent - before.get(child.pid, spent if older else 0), 0)
                memory_bytes += child.memory_info().rss
        return busy_seconds, memory_bytes, {own.pid, *self._children_seconds}


def _gpus(pids: set[int]) -> dict[str, float]:
    """Each GPU that these processes use. In a container NVML cannot tell, and then it is all."""
    if (nvml := _nvml()) is None:
        return {}
    every, ours = dict[str, float](), dict[str, float]()
    for index in range(nvml.nvmlDeviceGetCount()):
        with suppress(nvml.NVMLError):
            handle, own = nvml.nvmlDeviceGetHandleByIndex(index), {}
            own[f"gpu{index}_memory_mb"] = nvml.nvmlDeviceGetMemoryInfo(handle).used / 2**20
            with suppress(nvml.NVMLError):  # a GPU that is split by MIG does not say
                own[f"gpu{index}_percent"] = float(nvml.nvmlDeviceGetUtilizationRates(handle).gpu)
            every |= own
            if pids & {each.pid for each in nvml.nvmlDeviceGetComputeRunningProcesses(handle)}:
                ours |= own
    return ours or every


@cache
def _nvml() -> Any:
    """NVIDIA's library, or None on a machine without their driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml
