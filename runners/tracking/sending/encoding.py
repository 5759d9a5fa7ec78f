"""One thread that encodes a process's media in the order logged, so that training need not wait."""

import os
import threading
from collections import deque
from collections.abc import Callable

# Past this much waiting data, `log` waits too, rather than fill the memory.
_MOST_WAITING_BYTES = 1 << 30


class _Queue:
    def __init__(self) -> None:
        self.tasks: deque[tuple[Callable[[], None], int]] = deque()
        self.size_bytes, self.changed = 0, threading.Condition()


_queue = _Queue()


def in_background(task: Callable[[], None], size_bytes: int) -> None:
    """Have a task done, which holds so many bytes until then and must not raise."""
    with _queue.changed:
        _queue.changed.wait_for(lambda: _queue.size_bytes < _MOST_WAITING_BYTES)
        if not _queue.tasks:
            threading.Thread(target=_work, args=[_queue], name="worldlab", daemon=True).start()
        _queue.tasks.append((task, size_bytes))
        _queue.size_bytes += size_bytes


def wait() -> None:
    """Return when every task so far has been done."""
    with _queue.changed:
        _queue.changed.wait_for(lambda: not _queue.tasks)


def _work(queue: _Queue) -> None:
    while True:
        with queue.changed:
            task, size_bytes = queue.tasks[0]
        task()
        with queue.changed:
            queue.tasks.popleft()
            queue.size_bytes -= size_bytes
            queue.changed.notify_all()
            if not queue.tasks:
                return


def _in_child() -> None:
    global _queue
    _queue = _Queue()


os.register_at_fork(after_in_child=_in_child)
