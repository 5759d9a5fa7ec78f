"""The numbers that a user's script hands over, as plain Python values, and their limits."""

import json
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

from .dotted_keys import flatten, without, words
from .errors import InputError
from .secrets import MASK, is_for_a_secret, is_secret

Item = TypeVar("Item")
Key = TypeVar("Key")

MAX_INTEGER = 2**63 - 1
MAX_SEED = 2**64 - 1
# Of what is held whole in memory: a dataset's numbers, or one image, video or sound.
MAX_IN_MEMORY_BYTES = 1 << 30
MAX_DEPTH = 20

# Stands for an object given to `worldlab.evaluate`, which no other process can import.
IN_MEMORY = "__object__"

# Names that say where or when a run writes, as their words with a space after each. Only these
# words may come first, since after any other, as in `teacher.run_dir`, it may be what a run reads.
_SECTION = (
    "(hydra|sweep|runtime|train|training|trainer|args|init args|config|cfg|general|common|meta|io"
    "|paths?|run|job|exp|experiment|logger|logging|logs?|outputs?|callbacks|wandb|tensorboard|tb) "
)
_MODEL = "((model|checkpoint|ckpt) )*"
_WHERE = re.compile(
    f"({_SECTION})*("
    f"({_MODEL}(save|out|outputs?) {_MODEL}|(logs?|logging|results?|tensorboard|tb|wandb) )"
    "(dir|directory|folder|root|path|file)"
    "|(run|sweep|work|exp|experiment|default root) (dir|directory|folder)"
    "|(log|out|output|save|run|work)dir|(log|out)file|model checkpoint dirpath"
    "|wandb run id|(slurm )?job id) "
)
_WHEN = re.compile(f"({_SECTION})*(timestamp|time stamp|(created|started) at|launch time) ")


def number(what: str, value: Any) -> float:
    """A Python, NumPy or torch scalar as the nearest float. True is 1."""
    plain = scalar(value)
    if not isinstance(plain, numbers.Real | Decimal):
        raise InputError(f"The {what} must be one number, but got {shown(value)}.")
    try:
        return float(plain)
    except (OverflowError, ValueError):
        raise InputError(f"The {what} is past the range of a 64-bit float.") from None


def by_name(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Logged values by name: {'train': {'loss': 1}} gives {'train/loss': 1}. None is left out."""
    if prefix.count("/") > MAX_DEPTH:
        raise InputError(f"The value of {prefix[:60]!r} is nested more than {MAX_DEPTH} deep.")
    found: dict[str, Any] = {}
    for key, value in values.items():
        if not isinstance(key := scalar(key), str | int):
            raise InputError(f"The curve's name must be text, but got {key!r:.60}.")
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            more = by_name(value, f"{name}/")
        else:
            more = {} if value is None else {name: value}
        if twice := more.keys() & found.keys():
            raise InputError(f"The values have {min(twice)!r} twice.")
        found |= more
    return found


def natural(what: str, value: Any, most: int = MAX_INTEGER) -> int:
    """A whole number, which may have come as a float such as 50.0."""
    plain = scalar(value)
    if isinstance(plain, float) and plain.is_integer() and plain <= 2**53:
        plain = int(plain)
    if isinstance(plain, bool) or not isinstance(plain, int) or not 0 <= plain <= most:
        limit = f"2^{most.bit_length()} - 1"
        raise InputError(
            f"The {what} must be an integer from 0 to {limit}, but got {shown(value)}."
        )
    return int(plain)


def finite(what: str, value: Any) -> float:
    """As `number`, but neither NaN nor infinite."""
    if not math.isfinite(plain := number(what, value)):
        raise InputError(f"The {what} must be finite, but got {plain}.")
    return plain


def config_json(config: Any) -> str:
    """A config as JSON with sorted keys. Unlike strict JSON it may hold infinity."""
    return json.dumps(config, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def seed_in(config: Mapping[str, Any]) -> int | None:
    """A config's own `seed`, if it can be a run's."""
    seed = config.get("seed")
    return seed if type(seed) is int and 0 <= seed <= MAX_SEED else None


def shared_settings(
    config: Mapping[str, Any], seed: int | None, ignored: Collection[str] = ()
) -> dict[str, Any]:
    """What a script's runs share across seeds, and so what tells its configs apart.

    That is all but the run's seed, the `ignored` keys, secrets, and where or when it writes.
    """
    aside = {*ignored, *(key for key, value in flatten(config).items() if _is_aside(key, value))}
    repeats = seed is not None and seed_in(config) == seed
    return without(config, aside | {"seed"} if repeats else aside)


def _is_aside(key: str, value: Any) -> bool:
    where, when = _says_where_and_when(key)
    if when:  # and not `timestamp = true`, or 0.5 s into an episode
        return value is None or sum(map(str.isdigit, str(value).partition(".")[0])) >= 6
    if where or key == "run_name":  # the views take that as the run's name
        return not isinstance(value, bool | float)
    return value == MASK or is_secret(key, value) or (value in (None, "") and is_for_a_secret(key))


@lru_cache(maxsize=20_000)
def _says_where_and_when(key: str) -> tuple[bool, bool]:
    spaced = "".join(f"{word} " for word in words(key))
    return bool(_WHERE.fullmatch(spaced)), bool(_WHEN.fullmatch(spaced))


def beside_training(config: Mapping[str, Any], training: Mapping[str, Any]) -> dict[str, Any]:
    """An evaluation's settings and its training run's, by dotted key.

    One of the training run's whose name the evaluation has too is known as training.NAME.
    """
    own = flatten(config)
    return own | {f"training.{k}" if k in own else k: v for k, v in flatten(training).items()}


def scalar(value: Any) -> Any:
    """The Python value in an array or tensor of one element; anything else as it is."""
    try:
        # A masked NumPy value would give 0.
        return value.item() if hasattr(value, "item") and not hasattr(value, "mask") else value
    except (ValueError, RuntimeError, TypeError):  # it holds several
        return value


def listed(names: str | Iterable[str]) -> list[str]:
    """Several names, or one, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items that have each key. Keys and items stay in the order in which they came."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def shown(value: Any) -> str:
    """A value in a few words, for a message."""
    kind = type(value).__name__
    if getattr(value, "shape", ()):
        return f"a {kind} of shape {tuple(value.shape)}"
    huge = isinstance(value, int) and value.bit_length() > 200
    return "a huge integer" if huge else f"the {kind} {value!r:.60}"
