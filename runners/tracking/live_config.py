"""`run.config`: a run's settings, to read and to add to."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...core.basics.values import config_json
from .configs import settings


class LiveConfig(Mapping[str, Any]):
    """Settings as they are stored, by key or as attributes. `send` is given those that change."""

    def __init__(
        self, values: dict[str, Any], send: Callable[[dict[str, Any]], object] = len
    ) -> None:
        sent = {key: config_json(value) for key, value in values.items()}
        own = {key: json.loads(json.dumps(value)) for key, value in values.items()}
        vars(self).update(_values=own, _sent=sent, _send=send)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in a checkpoint or another process, is tied to no run."""
        return type(self), (self._values,)

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("_values", ()):
            raise AttributeError(f"The config has no setting {key!r}.")
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def update(self, values: Any = None, /, **more: Any) -> None:
        """Add or replace settings, from anything that `track` takes as a config.

        Without arguments it stores any change that was made inside a nested setting.
        """
        given = settings(values) | settings(more)
        whole = settings(self._values | given)
        texts = {key: config_json(value) for key, value in whole.items()}
        if changed := {key: whole[key] for key in whole if texts[key] != self._sent.get(key)}:
            self._send(changed)
        self._values.update(given)
        self._sent.update(texts)
