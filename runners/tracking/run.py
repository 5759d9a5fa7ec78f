"""The object that a script logs to. A call that is refused changes nothing."""

import math
import os
import time
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import MAX_ARTIFACT_BYTES, MAX_INTEGER, finite, natural, number
from ...core.planning import provenance
from .session import Session

MAX_CURVES = 10_000

Ending = Literal["succeeded", "failed", "cancelled"]


class Run:
    """A tracked run, from `worldlab.track`. On a rank that does not write, `id` is None."""

    def __init__(self, session: Session | None, next_step: int = 0) -> None:
        self.id = session.spool.run_id if session else None
        self._session, self._next_step = session, next_step
        self._curves: dict[str, set[str]] = {}
        self._results: dict[tuple[Any, ...], float] = {}
        self._started, self._ended = time.monotonic(), False

    def __repr__(self) -> str:
        return f"<worldlab run {self.id}{' (ended)' if self._ended else ''}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(error)

    def log(self, values: Mapping[str, Any], step: Any = None, *, method: str = "") -> None:
        """Add a point to each named curve. The default step is one past the highest so far."""
        if self._ended or type(step) is not int or not 0 <= step <= MAX_INTEGER:
            step = self._step(step)
        if type(values) is not dict and not isinstance(values, Mapping):
            raise InputError(f"Expected values such as {{'loss': 0.4}}, but got {values!r:.60}.")
        plain = {
            name: value if type(value) is float else number(f"value of {name!r:.60}", value)
            for name, value in values.items()
        }
        known = self._curves.get(method) if type(method) is str else None
        if known is None or not known.issuperset(plain):
            self._add_curves(method, plain)
        if step >= self._next_step:
            self._next_step = step + 1
        if self._session:
            self._session.add_points(method, step, plain)

    def result(
        self,
        metric: str,
        value: Any,
        *,
        method: str = "",
        split: str = "test",
        condition: str = "",
        axis: str = "",
        level: Any = None,
        unit: str | None = None,
        n: Any = None,
        population: str = "",
        denominator: str = "",
        better: Literal["lower", "higher", ""] = "",
        replace: bool = False,
    ) -> None:
        """A final number: overall, or with `unit` for one surface, entity or trajectory."""
        self._check_open()
        if bool(axis) != (level is not None):
            raise InputError(f"An axis and a level go together, but got {axis!r} and {level!r}.")
        if better not in ("lower", "higher", ""):
            raise InputError(unknown("direction", better, ["lower", "higher"]))
        place = {
            "metric": check_name("metric", metric),
            "method": check_name("method", method, may_be_empty=True),
            "split": check_name("split", split),
            "condition": check_name("condition", condition, may_be_empty=True),
            "axis": check_name("axis", axis, may_be_empty=True),
            "level": None if level is None else finite("level", level),
            "unit": None if unit is None else check_name("unit", unit),
        }
        plain = number(f"value of {metric!r}", value)
        about = {
            "value": plain,
            "n": None if n is None else natural("n", n),
            "population": check_long("population", population),
            "denominator": check_long("denominator", denominator),
            "better": better,
        }
        before = self._results.get(key := tuple(place.values()), plain)
        if before != plain and not (replace or (math.isnan(before) and math.isnan(plain))):
            raise InputError(
                f"The result {metric!r} is already {before}. Tell the two apart by method, split, "
                "condition or unit, or give replace=True."
            )
        self._results[key] = plain
        self._change(results=[place | about])

    def budget(
        self,
        method: str = "",
        *,
        reads: Iterable[str] | None = None,
        supervision: Iterable[str] | None = None,
        oracle: bool = False,
        train_units: Any = None,
        updates: Any = None,
        parameters: Any = None,
    ) -> None:
        """Declare what a method reads at test time, is trained on besides, and has spent.

        What is left out is unknown. For no channels at all, give an empty list.
        """
        self._check_open()
        if not isinstance(oracle, bool):
            raise InputError(f"oracle must be True or False, but got {oracle!r:.60}.")
        spent = {"train_units": train_units, "updates": updates, "parameters": parameters}
        declared = {
            "method": check_name("method", method, may_be_empty=True),
            "reads": _channels(reads),
            "supervision": _channels(supervision),
            "oracle": oracle,
        } | {key: None if value is None else natural(key, value) for key, value in spent.items()}
        self._change(budgets={method: declared})

    def artifact(self, source: str | os.PathLike[str] | bytes, name: str | None = None) -> None:
        """Store a file as it is now, or some bytes. It replaces any other of that name."""
        self._check_open()
        if not isinstance(source, str | os.PathLike | bytes):
            raise InputError(f"An artifact is a path or bytes, but got a {type(source).__name__}.")
        data = source if isinstance(source, bytes) else Path(source)
        if isinstance(data, Path) and not (os.path.isfile(data) and os.access(data, os.R_OK)):
            raise InputError(f"The artifact {str(data)!r:.200} is not a file that can be read.")
        name = check_name("artifact's name", getattr(data, "name", None) if name is None else name)
        if (len(data) if isinstance(data, bytes) else data.stat().st_size) > MAX_ARTIFACT_BYTES:
            raise InputError(f"The artifact {name!r} is over the limit of 1 GiB.")
        if self._session:
            self._change(artifacts={name: self._session.spool.keep(data)})

    def tag(self, *names: str, **values: str) -> None:
        """Add tags, bare or with a value."""
        self._check_open()
        self._change(tags=checked_tags(names) | checked_tags(values))

    def note(self, text: str) -> None:
        """Replace the run's notes."""
        self._check_open()
        self._change(notes=check_long("note", text))

    def flush(self) -> bool:
        """Wait until the database has all so far. False if it is away, and the spool has it."""
        return self._session is None or (not self._session.forked and self._session.flush())

    def finish(self, status: Ending = "succeeded") -> None:
        """End the run. Leaving a `with` block or the script does this too."""
        if status not in ("succeeded", "failed", "cancelled"):
            raise InputError(unknown("ending", status, ["succeeded", "failed", "cancelled"]))
        self._end(status)

    def _close(self, error: BaseException | None) -> None:
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            self._end("succeeded")
        elif isinstance(error, KeyboardInterrupt):
            self._end("cancelled", error="Stopped by Ctrl-C.")
        else:
            self._end(
                "failed",
                error="".join(traceback.format_exception_only(error)).strip(),
                traceback="".join(traceback.format_exception(error)),
            )

    def _end(self, status: str, **texts: str) -> None:
        session = self._session
        if session and not self._ended and not session.forked:
            ending = {key: storable(session.link.location.scrub(t)) for key, t in texts.items()}
            spent = {
                "duration_s": time.monotonic() - self._started,
                "peak_memory_mb": provenance.peak_memory_mb(),
            }
            self._ended = True
            session.end(ending | spent | {"status": status, "at": time.time()})
        self._ended = True

    def _check_open(self) -> None:
        if self._ended:
            raise InputError(f"The run has ended; worldlab.track(resume={self.id!r}) reopens it.")

    def _step(self, step: Any) -> int:
        self._check_open()
        if step is None and self._session and self._session.forked:
            raise InputError("In a forked process, give the step: it cannot count with its parent.")
        return natural("step", self._next_step if step is None else step)

    def _add_curves(self, method: str, names: Iterable[str]) -> None:
        known = self._curves.get(check_name("method", method, may_be_empty=True), set())
        new = {check_name("curve's name", name) for name in names if name not in known}
        if len(new) + sum(map(len, self._curves.values())) > MAX_CURVES:
            raise InputError(f"With {min(new)!r} the run would have over {MAX_CURVES:,} curves.")
        self._curves.setdefault(method, known).update(new)

    def _change(self, **parts: Any) -> None:
        if self._session:
            self._session.add(**parts)


def checked_tags(tags: str | Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    """Values by name; a bare tag's is empty."""
    pairs = tags.items() if isinstance(tags, Mapping) else ((name, "") for name in _names(tags))
    return {check_name("tag", name): check_long(f"tag {name!r}", value) for name, value in pairs}


def _names(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _channels(names: Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    found = sorted({check_name("channel", name) for name in _names(names)})
    if joined := [name for name in found if ", " in name]:
        raise InputError(f"The channel {joined[0]!r} holds ', '; give a list of channels.")
    return found
