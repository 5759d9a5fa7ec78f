"""Measure many raw files, on several cores, keeping what is done in case of an interruption."""

import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...basics.errors import InputError
from ...basics.hashing import digest
from ...settings.provenance import cores
from .. import spectra
from .recordings import Measured, MeasureSettings, measure
from .sources import Source

# Each process holds about 100 MB.
MAX_JOBS = 6

_FILES_AT_ONCE = 16

_work: tuple[Source, Mapping[str, MeasureSettings]]


@dataclass
class Extractor:
    """`progress` is told how many files are done, and of how many."""

    jobs: int | None = None
    progress: Callable[[int, int], None] = lambda done, total: None
    resumed: int = 0
    _journals: set[Path] = field(default_factory=set)

    def measure(
        self, source: Source, files: Mapping[str, MeasureSettings]
    ) -> tuple[dict[str, Measured], dict[str, str]]:
        """What each file gave under its settings, and why the others gave nothing."""
        shared = {id(each): each for each in files.values()}
        hashes = {key: digest([spectra.VERSION, repr(each)])[:16] for key, each in shared.items()}
        stamps = {name: f"{source.stamp(name)} {hashes[id(each)]}" for name, each in files.items()}
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        journal = Path(
            cache, "worldlab", f"{digest(os.fsencode(source.path.resolve()))[:20]}.jsonl"
        )
        self._journals.add(journal)

        done = dict(_recall(journal, stamps))
        failed: dict[str, str] = {}
        self.resumed += len(done)
        self.progress(len(done), len(files))
        for batch in self._batches(source, files, [name for name in files if name not in done]):
            good = {name: each for name, each in batch.items() if isinstance(each, Measured)}
            _remember(journal, good, stamps)
            done |= good
            failed |= {name: each for name, each in batch.items() if isinstance(each, str)}
            self.progress(len(done) + len(failed), len(files))
        return done, failed

    def forget(self) -> None:
        """Delete the cached features. Call it once the dataset is stored."""
        for journal in self._journals:
            with suppress(OSError):
                journal.unlink()

    def _batches(
        self, source: Source, files: Mapping[str, MeasureSettings], names: list[str]
    ) -> Iterator[dict[str, Measured | str]]:
        global _work
        _work = source, files
        batches = [names[at : at + _FILES_AT_ONCE] for at in range(0, len(names), _FILES_AT_ONCE)]
        jobs = min(self.jobs or min(cores(), MAX_JOBS), len(batches))
        if jobs <= 1:
            yield from map(_measure, batches)
            return
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _follow_parent)
        try:
            yield from pool.map(_measure, batches)
        except BrokenExecutor:
            raise InputError(
                f"A process that was reading {source.path} died, perhaps for lack of memory. "
                "The same command goes on from there; --jobs 1 uses the least."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _measure(names: list[str]) -> dict[str, Measured | str]:
    source, files = _work
    found: dict[str, Measured | str] = {}
    for name in names:
        try:
            found[name] = measure(name, source.read(name), files[name])
        except InputError as error:
            found[name] = str(error)
    return found


def _follow_parent() -> None:
    def leave() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave, daemon=True).start()


def _recall(journal: Path, stamps: Mapping[str, str]) -> Iterator[tuple[str, Measured]]:
    with suppress(OSError), journal.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # a kill may have cut the last one short
                name, stamp, channels, numbers, *rest = json.loads(line)
                if stamps.get(name) == stamp:
                    decibels = np.frombuffer(bytes.fromhex(numbers)).reshape(len(channels), -1)
                    yield name, Measured(channels, decibels, *rest)


def _remember(journal: Path, found: Mapping[str, Measured], stamps: Mapping[str, str]) -> None:
    """Without a place to keep it, an import still works, and only cannot resume."""
    with suppress(OSError):
        journal.parent.mkdir(parents=True, exist_ok=True)
        with journal.open("a") as lines:
            for name, m in found.items():
                numbers = m.decibels.tobytes().hex()
                record = [name, stamps[name], m.channels, numbers, m.seconds, m.unfinished]
                record.append(m.share)
                lines.write(f"\n{json.dumps(record)}")
