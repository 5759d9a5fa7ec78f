"""Some configs of some studies, with their results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ..basics.dotted_keys import spell
from ..basics.errors import InputError, listing, unknown
from ..basics.text import count

Row: TypeAlias = Mapping[str, Any]
Filters: TypeAlias = Mapping[str, Sequence[Any]]

MEASURE = ("metric", "split", "condition", "axis", "level")
OF_RESULTS = ("method", *MEASURE)
OF_CONFIGS = ("study", "experiment", "dataset", "config")


class Unseeded(int):
    """Stands where a seed would, for a run without one. Each such run is a repeat of its own."""

    def __str__(self) -> str:
        return f"run {-self:032x}"[:12]


def repeat(row: Row) -> int:
    """What tells a run from the others of its config."""
    return (
        Unseeded(-int(row["run_id"].replace("-", ""), 16)) if row["seed"] is None else row["seed"]
    )


@dataclass(eq=False)
class Group:
    """One config of one study.

    `keys` has its study, experiment, dataset, config (the start of its hash) and settings.
    `seeds` says of each seed that was asked for whether it succeeded, failed or is missing.
    A result row also carries its method's budget.
    """

    keys: dict[str, Any]
    synthetic: bool
    fingerprint: str | None
    seeds: dict[int, str]
    results: list[Row] = field(default_factory=list)

    def value(self, key: str, row: Row) -> Any:
        """What a key is for one of its results."""
        return row[key] if key in OF_RESULTS else self.keys.get(key)


def check_keys(groups: Sequence[Group], keys: Iterable[str]) -> None:
    """Raise InputError for a key that is neither a column nor one of these configs' settings."""
    known = dict.fromkeys([*OF_RESULTS, "seed", *(key for group in groups for key in group.keys)])
    for key in keys:
        if key not in known:
            raise InputError(unknown("key", key, known))


def narrow(groups: Sequence[Group], filters: Filters) -> list[Group]:
    """Keep what has one of the values of every key. A value that finds nothing is an error."""
    check_keys(groups, filters)
    kept = list(groups)
    for key, wanted in filters.items():
        if key in (*OF_RESULTS, "seed"):
            found = {row[key] for group in kept for row in group.results}
            found |= {seed for group in kept for seed in group.seeds} if key == "seed" else set()
        else:
            found = {_hashable(group.keys.get(key)) for group in kept}
        for value in wanted:
            if not any(_matches(key, each, value) for each in found):
                known = map(str if key == "seed" else spell, found)
                raise InputError(unknown(key, spell(value), sorted(known)))
        allowed = {each for each in found if any(_matches(key, each, value) for value in wanted)}
        if key == "seed":
            kept = [
                replace(g, seeds={s: state for s, state in g.seeds.items() if s in allowed})
                for g in kept
            ]
        if key in (*OF_RESULTS, "seed"):
            kept = [
                replace(g, results=[row for row in g.results if row[key] in allowed]) for g in kept
            ]
        else:
            kept = [group for group in kept if _hashable(group.keys.get(key)) in allowed]
    return kept


def parse_filters(texts: Iterable[str]) -> dict[str, list[Any]]:
    """KEY=VALUE from the command line. Repeating a key allows each of its values."""
    filters: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Expected KEY=VALUE, but got {text!r}.")
        filters.setdefault(key.strip(), []).append(value)
    return filters


def varying(
    groups: Sequence[Group], given: Sequence[str] = (), pooled: Sequence[str] = ()
) -> list[str]:
    """`given`, then the keys needed to tell these configs apart; none that follows from others.

    Configs that differ only in `pooled` need not be told apart.
    """
    keys = ["study", "experiment", "dataset"]
    for experiment in dict.fromkeys(group.keys["experiment"] for group in groups):
        alike = [group for group in groups if group.keys["experiment"] == experiment]
        settings = sorted({key for group in alike for key in group.keys} - set(OF_CONFIGS))
        keys += [key for key in settings if len({spell(g.keys.get(key)) for g in alike}) > 1]
    needed = list(given)

    def kinds(by: Sequence[str]) -> int:
        return len({tuple(spell(group.keys.get(key)) for key in by) for group in groups})

    for key in dict.fromkeys(keys):
        if key not in pooled and kinds([*needed, key]) > kinds(needed):
            needed.append(key)
    # The same settings may still have run on other data or code.
    same_settings = kinds([*needed, *pooled, "config"]) > kinds([*needed, *pooled])
    return [*needed, "config"] if same_settings else needed


def describe(group: Group, keys: Sequence[str]) -> str:
    """Such as 'updates=1200'."""
    return ", ".join(f"{key}={spell(group.keys[key])}" for key in keys if key in group.keys)


def shortfall(group: Group, keys: Sequence[str]) -> str | None:
    """A sentence about the seeds that have no results, if there are any."""
    parts = [
        f"{count(len(seeds), 'seed')} {words} ({listing(seeds)})"
        for state, words in (("failed", "failed"), ("missing", "not finished"))
        if (seeds := sorted(seed for seed in group.seeds if group.seeds[seed] == state))
    ]
    return f"{describe(group, keys) or group.keys['study']}: {', '.join(parts)}." if parts else None


def _hashable(value: Any) -> Any:
    return spell(value) if isinstance(value, list | dict) else value


def _matches(key: str, stored: Any, wanted: Any) -> bool:
    """Text as typed; numbers as numbers, so that 1e-3 finds 0.001."""
    if key == "config":
        return bool(wanted) and (stored.startswith(wanted) or str(wanted).startswith(stored))
    if type(stored) in (int, float) and isinstance(wanted, str):
        try:
            return stored == (int(wanted) if wanted.isdigit() else float(wanted))
        except ValueError:
            return False
    return spell(stored) == spell(wanted) or (type(stored) in (int, float) and stored == wanted)
