"""What W&B has and worldlab lacks warns once, and never raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from ....core.basics.errors import InputError

_SAID: set[str] = set()


def warn_once(subject: str, why: str = "is not supported, and does nothing.") -> None:
    """Warn, unless this subject has had its warning."""
    if subject not in _SAID:
        _SAID.add(subject)
        try:
            warnings.warn(f"worldlab.wandb: {subject} {why}", stacklevel=3)
        except Warning as warning:  # they have been made errors
            warnings.showwarning(warning, UserWarning, __file__, 0)


@contextmanager
def forgiving(subject: str) -> Iterator[None]:
    """Input that worldlab refuses ends the block with a warning."""
    try:
        yield
    except (InputError, OSError) as error:
        warn_once(subject, f"is not stored. {error}")


def stand_in(owner: str, name: str) -> "Nothing":
    """The answer of a `__getattr__`."""
    if name.startswith("__"):
        raise AttributeError(name)
    return Nothing(f"{owner}.{name}")


class Nothing:
    """Takes any use, warns of the first, and gives itself back."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __call__(self, *args: Any, **kwargs: Any) -> Self:
        warn_once(self._subject)
        return self

    __getitem__ = __setitem__ = __enter__ = __call__

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__") or name == "_subject":
            raise AttributeError(name)
        warn_once(self._subject)
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def __iter__(self) -> Iterator[Any]:
        self()
        return iter(())

    def __len__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"<{self._subject}, which worldlab does not support>"
