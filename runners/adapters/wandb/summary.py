"""`wandb.summary`: the latest value of everything. Those that were asked for are results."""

import fnmatch
import math
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ....core.basics.values import number, scalar
from ...tracking.run import Run
from . import earlier
from .unsupported import forgiving, warn_once

_KINDS = ("min", "max", "mean", "first", "last")


class _Part(MutableMapping[str, Any]):
    """The summary's values whose dotted names have one beginning, as a nested dict."""

    def __init__(self, whole: "Summary", prefix: str) -> None:
        vars(self).update(_whole=whole, _prefix=prefix)

    def __getitem__(self, key: str) -> Any:
        name, values = f"{self._prefix}{key}", self._whole._current()
        if name in values:
            return values[name]
        if name in self._whole._nested:
            return _Part(self._whole, f"{name}.")
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        keys: dict[str, None] = {}
        for name in [*self._whole._current(), *sorted(self._whole._nested)]:
            if name.startswith(self._prefix):
                rest = name.removeprefix(self._prefix)
                first = rest.partition(".")[0]
                keys[first if self._prefix + first in self._whole._nested else rest] = None
        return iter(keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(self._as_dict())

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or "_whole" not in vars(self) or key not in self:
            raise AttributeError(key)
        return self[key]

    def __setitem__(self, key: str, value: Any) -> None:
        whole, name = self._whole, f"{self._prefix}{key}"
        value = value._as_dict() if isinstance(value, _Part) else value
        whole._forget(name)
        for inner, each in whole._flattened({name: value}).items():
            whole._values[inner] = each
            whole._store(inner, each)

    __setattr__ = __setitem__

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._whole._forget(f"{self._prefix}{key}")
        warn_once("Deleting from wandb.summary", "leaves a result that is already stored.")

    def _as_dict(self) -> dict[str, Any]:
        return {k: v._as_dict() if isinstance(v, _Part) else v for k, v in self.items()}


class Summary(_Part):
    """A number that is set here is a result, and other text a tag. A later `log` changes it too."""

    def __init__(self, run: Run, *, resumed: bool) -> None:
        super().__init__(self, "")
        results = earlier.results(run) if resumed else {}
        vars(self).update(_run=run, _resumed=resumed, _values=results, _set=set(results))
        vars(self).update(_nested=set(), _asked={}, _seen={}, _unread=resumed)

    def _current(self) -> dict[str, Any]:
        """Every value by its dotted name. Earlier attempts' curves are read when first needed."""
        if self._unread:
            found = earlier.texts_and_last_values(self._run) | self._values
            vars(self).update(_values=found, _unread=False)
            for parts in (name.split(".") for name in found):
                self._nested.update(".".join(parts[:end]) for end in range(1, len(parts)))
        values: dict[str, Any] = self._values
        return values

    def _forget(self, name: str) -> None:
        self._values.pop(name, None)
        if name in self._nested:
            for inner in [each for each in self._values if each.startswith(f"{name}.")]:
                del self._values[inner]
            self._nested.difference_update(
                [each for each in self._nested if f"{each}.".startswith(f"{name}.")]
            )

    def _flattened(self, values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
        """Nested values under the names that W&B gives them: {'a': {'b': 1}} gives {'a.b': 1}."""
        flat: dict[str, Any] = {}
        for key, value in values.items():
            name = f"{prefix}{scalar(key)}"
            if isinstance(value, Mapping):
                self._nested.add(name)
                flat |= self._flattened(value, f"{name}.")
            else:
                flat[name] = value
        return flat

    def _define(self, pattern: str, kinds: str, goal: str | None) -> None:
        """Have statistics of some curves stored as the results NAME.KIND when the run ends."""
        best = "max" if str(goal).startswith("max") else "min"
        asked = {best if kind == "best" else kind for kind in kinds.replace(" ", "").split(",")}
        for kind in asked - {*_KINDS, "none", "copy"}:
            warn_once(f"define_metric(summary={kind!r})")
        self._asked[pattern] = [kind for kind in _KINDS if kind in asked]

    def _logged(self, numbers: Mapping[str, float]) -> None:
        self._values.update(numbers)
        for name in self._set.intersection(numbers):
            self._store(name, numbers[name])
        for name, value in numbers.items() if self._asked else ():
            self._see(name, value)

    def _see(self, name: str, value: float) -> None:
        seen = self._seen.setdefault(name, {"first": value, "n": 0, "sum": 0.0})
        seen |= {"last": value, "n": seen["n"] + 1, "sum": seen["sum"] + value}
        seen["mean"] = seen["sum"] / seen["n"]
        if not math.isnan(value):
            seen |= {"min": min(seen.get("min", value), value)}
            seen |= {"max": max(seen.get("max", value), value)}

    def _store_statistics(self) -> None:
        for name in list(self._seen):
            fitting = [p for p in self._asked if p == name or fnmatch.fnmatchcase(name, p)]
            kinds = self._asked.get(name, self._asked[fitting[-1]]) if fitting else ()
            if kinds and self._resumed:
                del self._seen[name]
                for value in self._run._stored_curve(name):
                    self._see(name, value)
            for kind in kinds:
                self._store(f"{name}.{kind}", self._seen[name].get(kind, math.nan))

    def _store(self, name: str, value: Any) -> None:
        with forgiving(f"The summary's {name!r}"):
            if isinstance(value, str):
                self._run.tag(**{name: value})
            elif value is not None:
                self._run.result(name, number("value", value), replace=True)
                self._set.add(name)
