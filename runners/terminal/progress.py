"""Progress bars for a worker, and a line for each run that ends."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from ...db.engine.database import Database
from ...db.queue.lifecycle import Attempt
from ..worker.loop import Observer, Worker
from ..worker.settings import Settings
from ..worker.unstored import Unstored
from . import output

_REDRAW_SECONDS = 0.1
_ENDINGS = {
    "succeeded": "succeeded",
    "failed": "failed; `worldlab show {run}` says why",
    "interrupted": "was interrupted",
    "taken": "was cancelled, or is another worker's now",
}


class _Bars(Observer):
    def __init__(self, total: int | None) -> None:
        # Redrawn from the worker's loop: a drawing thread would make forking unsafe.
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            TextColumn("{task.fields[doing]}", markup=False),
            console=output.err,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not output.err.is_terminal,
        )
        self._total, self._done, self._drawn = total, 0, 0.0
        self._overall = self.bars.add_task("runs", total=total, doing="")
        self._tasks: dict[Attempt, TaskID] = {}

    def tick(self, reports: Sequence[Unstored]) -> None:
        if time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = time.monotonic()
        for report in reports:
            attempt, progress = report.attempt, report.progress
            if attempt not in self._tasks:
                name = f"{attempt.experiment} seed {attempt.seed}"
                self._tasks[attempt] = self.bars.add_task(name, total=1, doing="")
            self.bars.update(
                self._tasks[attempt], completed=progress.fraction, doing=progress.doing
            )
        counted = f"{self._done} of {self._total}" if self._total else f"{self._done} done"
        self.bars.update(self._overall, completed=self._done, doing=counted, refresh=True)

    def ended(self, attempt: Attempt, status: str) -> None:
        if attempt in self._tasks:
            self.bars.remove_task(self._tasks.pop(attempt))
        self._done += status in ("succeeded", "failed")
        run = attempt.run_id[:8]
        self.note(
            f"Run {run} ({attempt.study}, seed {attempt.seed}) {_ENDINGS[status].format(run=run)}."
        )

    def note(self, text: str) -> None:
        output.note(text)


@contextmanager
def bars(total: int | None) -> Iterator[Observer]:
    """Progress bars for the length of the block, where stderr is a terminal."""
    observer = _Bars(total)
    with observer.bars if output.err.is_terminal else nullcontext():
        yield observer


def work(database: Database, settings: Settings, total: int | None = None) -> Worker:
    """Run a worker to its end under progress bars."""
    with bars(total) as observer:
        worker = Worker(database, settings, observer)
        worker.run()
    return worker
