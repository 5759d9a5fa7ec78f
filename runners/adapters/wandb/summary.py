"""`wandb.summary`: the latest value of everything. Those that were asked for are results."""

import fnmatch
import math
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ....core.basics.dotted_keys import flatten
from ....core.basics.values import number, scalar
from ...tracking.run import Run
from .unsupported import forgiving, warn_once

_KINDS = ("min", "max", "mean", "first", "last")


class Summary(MutableMapping[str, Any]):
    """A number that is set here is a result, and other text a tag. A later `log` changes it too."""

    def __init__(self, run: Run, *, resumed: bool) -> None:
        vars(self).update(_run=run, _resumed=resumed, _values={}, _set=set(), _asked={}, _seen={})

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("_values", ()):
            raise AttributeError(key)
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value
        for name, each in dotted({key: value}).items():
            self._store(name, each)

    __setattr__ = __setitem__

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        warn_once("Deleting from wandb.summary", "leaves a result that is already stored.")

    def _as_dict(self) -> dict[str, Any]:
        return dict(self._values)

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


def dotted(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested values under the names that W&B gives them: {'a': {'b': 1}} gives {'a.b': 1}."""
    named = {
        str(scalar(key)): dotted(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
    }
    return flatten({key: value for key, value in named.items() if type(value) is not dict or value})
