"""The object that a script logs to. A call that is refused changes nothing."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import (
    MAX_ARTIFACT_BYTES,
    MAX_INTEGER,
    by_name,
    finite,
    natural,
    number,
    scalar,
)
from ...core.planning import provenance
from ...db.write.resumed import Place, place_of, same
from . import lifetime, ranks
from .endings import Ending
from .sending.session import Session

MAX_CURVES = 10_000


class Run:
    """A tracked run, from `worldlab.track`. On a rank that does not write, `id` is None."""

    def __init__(self, session: Session | None, results: dict[Place, float] | None = None) -> None:
        self.id = session.spool.run_id if session else None
        self._session, self._results = session, results or {}
        self._curves: dict[str, set[str]] = {}
        self._started, self._ended = time.monotonic(), False
        self._watch = lifetime.Watch(session, self._end) if session else None

    def __repr__(self) -> str:
        return f"<worldlab run {self.id}{' (ended)' if self._ended else ''}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._end(self._watch.ending(error) if self._watch else Ending("succeeded"))

    def log(self, values: Mapping[Any, Any], step: Any = None, *, method: str = "") -> None:
        """Add a point to each named curve. The default step is one past the highest so far."""
        if self._ended or type(step) is not int or not 0 <= step <= MAX_INTEGER:
            step = self._step(step)
        if type(values) is not dict and not isinstance(values, Mapping):
            raise InputError(f"Expected values such as {{'loss': 0.4}}, but got {values!r:.60}.")
        known = self._curves.get(method) if type(method) is str else None
        for name, value in values.items():
            if type(value) is not float or known is None or name not in known:
                values = by_name(values)
                if known is None or not known.issuperset(values):
                    self._add_curves(method, values)
                break
        if self._session:
            self._session.add_points(method, step, values)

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
        unit: str | int | None = None,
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
            "unit": None if unit is None else check_name("unit", _text(unit)),
        }
        plain = number(f"value of {metric!r}", value)
        about = {
            "value": plain,
            "n": None if n is None else natural("n", n),
            "population": check_long("population", population),
            "denominator": check_long("denominator", denominator),
            "better": better,
            "replace": bool(replace),
        }
        before = self._results.get(key := place_of(place), plain)
        if not (replace or same(before, plain)):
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
            self._change(artifacts={name: self._session.keep(data)})

    def tag(self, *names: str, **values: Any) -> None:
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

    def finish(self, status: Literal["succeeded", "failed", "cancelled"] | None = None) -> None:
        """End the run, by default as succeeded. Leaving a `with` block or the script does too."""
        if status not in ("succeeded", "failed", "cancelled", None):
            raise InputError(unknown("ending", status, ["succeeded", "failed", "cancelled"]))
        if status:
            self._end(Ending(status, stated=True))
        else:
            self.__exit__(None, None, None)

    def _end(self, ending: Ending) -> None:
        session, ended = self._session, self._ended
        self._ended = True
        if session and not ended and not session.forked:
            scrub = session.link.location.scrub
            values = {
                k: storable(scrub(v)) if type(v) is str else v for k, v in vars(ending).items()
            }
            values["status"] = ending.status  # which a password that is a word must not change
            values |= {"duration_s": time.monotonic() - self._started, "at": time.time()}
            values["peak_memory_mb"] = provenance.peak_memory_mb()
            if ranks.found_to_follow(session):
                values["archived"] = True
            lifetime.forget(session)
            session.end(values)

    def _check_open(self) -> None:
        if self._ended:
            raise InputError(f"The run has ended; worldlab.track(resume={self.id!r}) reopens it.")

    def _step(self, step: Any) -> int | None:
        self._check_open()
        if step is None and self._session and self._session.forked:
            raise InputError("In a forked process, give the step: it cannot count with its parent.")
        return None if step is None else natural("step", step)

    def _add_curves(self, method: str, names: Iterable[str]) -> None:
        known = self._curves.get(check_name("method", method, may_be_empty=True), set())
        new = {check_name("curve's name", name) for name in names if name not in known}
        if len(new) + sum(map(len, self._curves.values())) > MAX_CURVES:
            raise InputError(f"With {min(new)!r} the run would have over {MAX_CURVES:,} curves.")
        self._curves.setdefault(method, known).update(new)
        lifetime.catch_sigterm()

    def _change(self, **parts: Any) -> None:
        if self._session:
            self._session.add(**parts)
            ranks.found_to_follow(self._session)
            lifetime.catch_sigterm()


def checked_tags(tags: str | Iterable[str] | Mapping[str, Any] | None) -> dict[str, str]:
    """Values by name; a bare tag's is empty."""
    if tags is None:
        return {}
    pairs = tags.items() if isinstance(tags, Mapping) else ((name, "") for name in _names(tags))
    return {
        check_name("tag", _text(name)): check_long(f"tag {name!r}", _text(value))
        for name, value in pairs
    }


def _text(value: Any) -> Any:
    """A number, a flag or a path as text. Anything else is left to be checked."""
    plain = scalar(value)
    if isinstance(plain, os.PathLike):
        return os.fspath(plain)
    return spell(plain) if isinstance(plain, int | float) else value


def _names(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _channels(names: Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    found = sorted({check_name("channel", name) for name in _names(names)})
    if joined := [name for name in found if ", " in name]:
        raise InputError(f"The channel {joined[0]!r} holds ', '; give a list of channels.")
    return found
