"""The errors that end in a sentence rather than a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_LISTED = 12


class InputError(Exception):
    """A mistake in what the user gave. The command prints it and exits with status 2."""


class UnsupportedError(InputError):
    """A test cannot be run on this model or data. `all` then notes why, and goes on to the next."""


class ExperimentError(Exception):
    """An experiment or a model broke its contract. The run fails."""


class BudgetError(ExperimentError):
    """A method reached for a channel that it did not declare."""


class ModelRaisedError(ExperimentError):
    """The user's own code raised; the cause is chained."""


class UntrainedError(ExperimentError):
    """In a rehearsal, a model could not answer; it may once it has been trained."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Begin an InputError with the file or place that it is about, if there is one."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"{where}: {error}") if where else error) from None


@contextmanager
def writing(target: object) -> Iterator[None]:
    """Turn a failure to write in or to `target` into a sentence."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or target}: {error.strerror}.") from None


@contextmanager
def unreadable(path: object, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises into a sentence about the file."""
    try:
        yield
    except Exception as error:  # each library has errors of its own
        if isinstance(error, InputError) and str(error).endswith((".", "?")):
            raise
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        reason = f"it lacks {reason}" if isinstance(error, KeyError) else reason
        raise InputError(
            f"{path} is cut short, or cannot be read as {kind}: {reason.rstrip('.') or 'it ends'}."
        ) from None


def listing(names: Iterable[object]) -> str:
    """Names joined by commas, cut short when there are many."""
    every = [str(name) for name in names]
    shown = ", ".join(every[:MOST_LISTED])
    return shown if len(every) <= MOST_LISTED else f"{shown} and {len(every) - MOST_LISTED} more"


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A sentence for a name that is not among `known`, with the near match if there is one."""
    options = list(known)
    folded = {option.casefold(): option for option in options}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if near:
        return f"Unknown {kind} {name!r}; did you mean {folded[near[0]]!r}?"
    if options:
        return f"Unknown {kind} {name!r}; choose from {listing(options)}."
    return f"Unknown {kind} {name!r}; there are none."
