"""One thread that encodes a process's media in the order logged, so that training need not wait."""

import os
from collections.abc import Callable
from concurrent import futures
from functools import cache

# Once the script has stayed ahead by this much data, `log` waits, rather than fill the memory.
_MOST_WAITING_BYTES = 1 << 30

_waiting: set[futures.Future[None]] = set()
_bytes_since_idle = 0


def in_background(task: Callable[[], None], size_bytes: int) -> None:
    """Have a task done, which holds so many bytes until then and must not raise."""
    global _bytes_since_idle
    if not _waiting or _bytes_since_idle >= _MOST_WAITING_BYTES:
        wait()
        _bytes_since_idle = 0
    _bytes_since_idle += size_bytes
    try:
        _waiting.add(future := _pool().submit(task))
    except RuntimeError:  # the main thread has ended, and another thread or an exit handler logs
        wait()
        task()
    else:
        future.add_done_callback(_waiting.discard)


def wait() -> None:
    """Return when every task so far has been done."""
    futures.wait(_waiting.copy())


@cache
def _pool() -> futures.Executor:
    return futures.ThreadPoolExecutor(1, "worldlab")


os.register_at_fork(after_in_child=_waiting.clear)
os.register_at_fork(after_in_child=_pool.cache_clear)
