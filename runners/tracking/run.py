"""The object that a script logs to. A call that is refused changes nothing."""

import os
import random
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from ...core.basics.errors import InputError, unknown
from ...core.basics.tags import as_text, checked_tags
from ...core.basics.text import check_long, check_name, storable
from ...core.basics.values import (
    MAX_INTEGER,
    by_name,
    finite,
    listed,
    natural,
    number,
)
from ...core.settings import provenance
from ...core.settings.provenance import SNAPSHOT
from ...db.schema import ARTIFACT
from ...db.write import curves
from ...db.write import ranks as stored_ranks
from ...db.write.changes import StepFile
from ...db.write.resumed import Place, place_of, same
from . import notices, ranks
from .live_config import LiveConfig
from .sending.session import Session
from .sources import named_source
from .watching import lifetime
from .watching.endings import INTERRUPTED, UNSEEN, Ending

if TYPE_CHECKING:
    from ..api.training import Evaluator
    from .media.kinds import Media

MAX_CURVES = 10_000
URL_VARIABLE = "WORLDLAB_URL"

_USUAL_URL = "http://127.0.0.1:8501"


class Run:
    """The run that `worldlab.track` returns. Its `id` is None on a rank that does not write."""

    def __init__(
        self,
        session: Session | None,
        config: dict[str, Any],
        results: dict[Place, float] | None = None,
        name: str | None = None,
        db: str | None = None,
    ) -> None:
        self._db, self._budgets = db, dict[str, Any]()
        self.id = session.spool.run_id if session else None
        self._session, self._results = session, {} if results is None else results
        self._config, self._name = LiveConfig(config, self._configure), name
        self._curves: dict[str, set[str]] = {}
        self._started, self._ended = time.monotonic(), False
        self._before_end: list[Callable[[], None]] = []
        self._watch = lifetime.Watch(session, self._end) if session and not session.forked else None
        # Whether this is a child whose parent waits for it, so that it may count steps alone.
        self._stands_in = False
        self._task = ranks.task()
        if session and self._task:
            session.add(tags={stored_ranks.TAG: self._task})

    @property
    def config(self) -> LiveConfig:
        """The run's settings. `run.config.update(...)` adds to them."""
        return self._config

    @property
    def name(self) -> str | None:
        """The run's name in lists. Assign to it to rename the run."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._check_open()
        self._name = check_name("run's name", name)
        self._change(name=name)

    @property
    def url(self) -> str | None:
        """The run's page, on the dashboard at WORLDLAB_URL or else on this machine."""
        base = os.environ.get(URL_VARIABLE) or _USUAL_URL
        return self.id and f"{base.rstrip('/')}/run?id={self.id}"

    def __repr__(self) -> str:
        return f"<worldlab run {self.id}{' (ended)' if self._ended else ''}>"

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a model that holds the run logs to the same run."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._end(self._watch.ending(error) if self._watch else Ending("succeeded"))

    def log(self, values: Mapping[Any, Any], step: Any = None, *, method: str = "") -> None:
        """Add a number or media under each name. The default step is one past the highest."""
        if self._ended or type(step) is not int or not 0 <= step <= MAX_INTEGER:
            step = self._step(step)
        known = self._curves.get(method) if type(method) is str else None
        if type(values) is not dict or known is None:
            return self._log_any(values, step, method)
        for name, value in values.items():
            if type(value) is not float or name not in known:
                return self._log_any(values, step, method)
        if self._session:
            self._session.add_points(method, step, values)
        if notices.waiting:
            notices.give()
        return None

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
        """Store a final number: overall, or with `unit` for one test case.

        `method`, `split`, `condition`, `axis` with `level`, and `unit` say where it belongs.
        Another value for the same place needs `replace`. It was measured on `n` members of
        `population` and divided by `denominator`, and `better` is 'lower' or 'higher'.
        """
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
            "unit": None if unit is None else check_name("unit", as_text(unit)),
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
        """Declare what a method was given, so that comparisons can be checked.

        It `reads` some channels at test time, and has those in `supervision` only in training. What
        is left out is unknown. For no channels at all, give an empty list.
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
        self._budgets[method] = declared
        self._change(budgets={method: declared})

    def evaluate(
        self,
        experiment: str,
        model: Any,
        *,
        step: Any = None,
        data: Any = None,
        env: Any = None,
        name: str | None = None,
        metrics: Mapping[str, Callable[..., Any]] | None = None,
        config: Mapping[str, Any] | None = None,
        preset: str | None = None,
        device: str | None = None,
    ) -> Any:
        """Test a copy of the model that this run trains. Arguments are as in `worldlab.evaluate`.

        With `step` it scores the dev split, logs the main numbers as curves of the method `name`,
        and returns them as a dict. Without `step` it scores the test split and returns the results.
        Each test is then a run in this study, with this run's seed, settings and budget.
        """
        self._check_open()
        asked = {"experiment": experiment, "model": model, "data": data, "env": env, "name": name}
        asked |= {"metrics": metrics, "config": config, "preset": preset, "device": device}
        if step is not None:
            scores = self._evaluator.on_dev(step := natural("step", step), **asked)
            self.log(scores, step, method=name or "")
            return scores
        if self.id is None:
            return None
        self._config.update()
        if not self.flush():
            raise InputError(
                "The database is away, so nothing was evaluated; keep the weights with "
                "run.artifact, and evaluate them later with `worldlab run --of`."
            )
        return self._evaluator.on_test(self.id, self._budgets, **asked)

    def artifact(self, source: Any, name: str | None = None, *, step: Any = None) -> None:
        """Store a file or a folder as it is now, or a stream or some bytes.

        It replaces any other of that name. With a `step`, it is kept beside other steps' versions.
        """
        self._check_open()
        step = None if step is None else natural("step", step)
        try:
            name, checked = named_source(source, name)
            if name == SNAPSHOT:
                raise InputError(f"The name {name!r} is kept for a queued command's code.")
            if self._session is None:
                return
            copy = self._session.keep(checked)
        except OSError as error:
            raise InputError(f"Cannot read the artifact {source!r:.200}: {error}.") from None
        if step is None:
            self._change(artifacts={name: copy})
        else:
            self._change(step_files=[StepFile(ARTIFACT, "", name, step, copy, "", time.time())])

    def tag(self, *names: str, **values: Any) -> None:
        """Add tags, bare or with a value."""
        self._check_open()
        self._change(tags=checked_tags(names) | checked_tags(values))

    def note(self, text: str) -> None:
        """Replace the run's notes."""
        self._check_open()
        self._change(notes=check_long("note", text))

    def flush(self) -> bool:
        """Wait until all is stored. False if the database is away and the spool keeps the rest."""
        delivered = self._session is None or (not self._session.forked and self._session.flush())
        notices.give()
        return delivered

    def finish(self, status: Literal["succeeded", "failed", "cancelled"] | None = None) -> None:
        """End the run, as leaving a `with` block does.

        By default it has succeeded, unless Ctrl-C or SIGTERM has come, or an exception is being
        handled, as in a `finally` block.
        """
        if status not in ("succeeded", "failed", "cancelled", None):
            raise InputError(unknown("ending", status, ["succeeded", "failed", "cancelled"]))
        if status:
            self._end(Ending(status, stated=True))
            return
        error = self._watch.error_being_handled() if self._watch and not self._ended else None
        if error and not isinstance(error, SystemExit):
            said = f"finish() was called while handling {type(error).__name__}, so the run has not"
            warnings.warn(f"{said} succeeded. If it has, call finish('succeeded').", stacklevel=2)
        self.__exit__(None, error, None)

    @cached_property
    def _evaluator(self) -> "Evaluator":
        state = random.getstate()  # a library draws from it as it is imported
        from ..api.training import Evaluator  # only now, since it loads torch and pandas

        random.setstate(state)
        return Evaluator(self._session.link.location.with_password() if self._session else self._db)

    def _stored_curve(self, name: str) -> list[float]:
        """The values of a curve with no method, those of earlier attempts included."""
        from ...db.read import lookup  # only now, since a run starts sooner without it

        if not (self._session and self.flush()):
            raise InputError(f"The database is away, so the summary of {name!r} is not updated.")
        with self._session.link.write() as connection:
            (run,) = lookup.ids_of(connection, [str(self.id)])
            return curves.values_so_far(connection, run, name)

    def _give_way(self, *, finished: bool) -> None:
        """End the run because an adapter begins its next."""
        if self._watch and not self._ended:
            if not finished or self._watch.site.skipped_finish():
                self._end(self._watch.when_followed())
                return
            self._watch.disregard()
        self.finish()

    def _end(self, ending: Ending) -> None:
        if (session := self._session) and not self._ended and not session.forked:
            self._last_words()
            self._ended = True
            scrub = session.link.location.scrub
            values = {
                k: storable(scrub(v)) if type(v) is str else v for k, v in vars(ending).items()
            }
            values["status"] = ending.status  # which a password that is a word must not change
            values |= {"duration_s": time.monotonic() - self._started, "at": time.time()}
            values["peak_memory_mb"] = provenance.peak_memory_mb()
            if ranks.found_to_follow(session):
                values["archived"] = True
            elif ending.status == "succeeded" and self._task:
                values["task"] = self._task
            if ending is UNSEEN:
                notices.post(f"Run {session.spool.run_id[:8]}: {ending.error}")
            elif ending is INTERRUPTED:
                notices.post(
                    f"Run {session.spool.run_id[:8]} went on after Ctrl-C, and does not count. If "
                    "it has finished all the same, call finish('succeeded')."
                )
            lifetime.forget(session)
            session.end(values)
        self._ended = True
        notices.give()

    def _last_words(self) -> None:
        """Store what has waited for the end. A fault in it must not keep the run from ending."""
        for store in [*self._before_end, self._config.update]:
            try:
                store()
            except InputError as error:
                notices.post(str(error))

    def _log_any(self, values: Any, step: int | None, method: str) -> None:
        """The slower way, for values that are not plain floats of known curves."""
        if not isinstance(values, Mapping):
            raise InputError(f"Expected values such as {{'loss': 0.4}}, but got {values!r:.60}.")
        numbers, media = {}, {}
        for name, value in by_name(values).items():
            if found := _media_in(value):
                media[check_name("media's name", name)] = found
            else:
                numbers[name] = number(f"value of {name!r:.60}", value)
        known = self._curves.get(method) if type(method) is str else None
        if known is None or not known.issuperset(numbers):
            self._add_curves(method, numbers)
        if self._session:
            step = self._session.add_points(method, step, numbers)
            for name, found in media.items():
                self._session.add_media(method, name, step, found)
        notices.give()

    def _configure(self, settings: dict[str, Any]) -> None:
        self._check_open()
        self._change(config=settings)

    def _check_open(self) -> None:
        if self._ended:
            raise InputError(f"The run has ended; worldlab.track(resume={self.id!r}) reopens it.")

    def _step(self, step: Any) -> int | None:
        self._check_open()
        if step is None and self._session and self._session.forked and not self._stands_in:
            raise InputError("In a forked process, give the step: it cannot count with its parent.")
        return None if step is None else natural("step", step)

    def _add_curves(self, method: str, names: Iterable[str]) -> None:
        known = self._curves.get(check_name("method", method, may_be_empty=True), set())
        new = {check_name("curve's name", name) for name in names if name not in known}
        if len(new) + sum(map(len, self._curves.values())) > MAX_CURVES:
            raise InputError(f"With {min(new)!r} the run would have over {MAX_CURVES:,} curves.")
        self._curves.setdefault(method, known).update(new)
        if self._watch:
            self._watch.in_use()

    def _change(self, **parts: Any) -> None:
        if self._session:
            self._session.add(**parts)
            ranks.found_to_follow(self._session)
        if self._watch:
            self._watch.in_use()
        notices.give()


def _media_in(value: Any) -> "list[Media] | None":
    """NumPy, which media need, is not loaded for a script that logs only numbers."""
    if isinstance(value, int | float) or hasattr(value, "item"):
        return None
    from .media.kinds import media_in

    return media_in(value)


def _channels(names: Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    found = sorted({check_name("channel", name) for name in listed(names)})
    if joined := [name for name in found if ", " in name]:
        raise InputError(f"The channel {joined[0]!r} holds ', '; give a list of channels.")
    return found
