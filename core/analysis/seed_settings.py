"""Settings that only follow the seed, such as `train.seed` or `out_dir = "runs/3"`.

Each gives every seed a config of its own, although the runs are repeats of one config.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ..basics.values import group_by
from .variants import OF_CONFIGS, Variant, differing


@dataclass
class Merged:
    """The variants that remain. `unmerged` is true if some still differ only by their seed."""

    variants: list[Variant] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    """The settings that were set aside."""
    unmerged: bool = False


def merge_repeats(
    variants: Sequence[Variant], pool: Collection[str] = (), kept: Collection[str] = ()
) -> Merged:
    """Join the variants that differ only in settings which follow the seed and are in `pool`.

    A script's setting whose name ends in 'seed' need not be in `pool`. Those in `kept` are shown
    on purpose, and are left alone. Runs that only a mark parts, such as their name, are joined if
    it is in `pool` and no seed is there twice.
    """
    merged = Merged()
    by_place = group_by(variants, lambda each: (each.keys["study"], each.keys["experiment"]))
    for (study, _), alike in by_place.items():
        marks = {key for each in alike for key in each.marks if key in pool}
        if marks and not any(map(_repeats_a_seed, groups := _groups(alike, marks))):
            alike = [_joined(group, marks) for group in groups]
            merged.keys.update(marks)
        following = following_seed(alike, kept)
        scripts = following if alike[0].tracked else alike[0].training_keys or ()
        aside = [key for key in following if key in pool or (key in scripts and _is_seed(key))]
        merged.variants += [_joined(group, aside) for group in _groups(alike, aside)]
        merged.keys.update(aside)
        if rest := [key for key in following if key not in aside]:
            merged.unmerged = True
            merged.notes.append(
                f"In {study}, each value of {' and '.join(rest)} belongs to one seed, so every "
                f"seed is a config of its own. If they are repeats, add --pool {','.join(rest)}."
            )
        elif aside:
            merged.notes.append(
                f"In {study}, configs that differ only in {' and '.join(aside)}, which changes "
                "with the seed, are taken as one."
            )
    return merged


def following_seed(variants: Sequence[Variant], kept: Collection[str] = ()) -> list[str]:
    """The settings of which no two seeds share a value, and without which seeds share a config."""
    keys, marks = [], {key for each in variants for key in each.marks}
    for key in (key for key in differing(variants) if key not in (*OF_CONFIGS, *kept, *marks)):
        seeds_by_value: dict[str, set[object]] = {}
        holders = [each for each in variants if key in each.keys]
        for each in holders:
            seeds_by_value.setdefault(repr(each.keys[key]), set()).update(_seeds(each))
        # A fraction is a hyperparameter, even in a search that gives each trial its own seed.
        fraction = any(isinstance(each.keys[key], float) for each in holders)
        if not fraction and all(len(seeds) == 1 for seeds in seeds_by_value.values()):
            keys.append(key)
    groups = _groups(variants, keys)
    for group in groups:
        counted = [seed for each in group if each.seeds("counted") for seed in _seeds(each)]
        if len(counted) > len(set(counted)):
            return []
    several = any(len({seed for each in group for seed in _seeds(each)}) > 1 for group in groups)
    return keys if several and len(groups) < len(variants) else []


def _repeats_a_seed(group: Sequence[Variant]) -> bool:
    seeds = [seed for each in group for seed in each.seeds("counted")]
    return len(seeds) > len(set(seeds))


def _is_seed(key: str) -> bool:
    return key.lower().endswith("seed")


def _seeds(variant: Variant) -> set[object]:
    """Its seeds. For runs that were given none, the settings named as seeds stand in."""
    named = repr([value for key, value in variant.keys.items() if _is_seed(key)])
    return {seed if seed >= 0 else named for seed in variant.seeds()}


def _groups(variants: Sequence[Variant], aside: Collection[str]) -> list[list[Variant]]:
    groups: dict[object, list[Variant]] = {}
    for each in variants:
        rest = {key: value for key, value in each.keys.items() if key not in (*aside, "config")}
        has_one = any(key in each.keys for key in aside)
        groups.setdefault(repr([rest, each.basis]) if has_one else each, []).append(each)
    return list(groups.values())


def _joined(group: Sequence[Variant], aside: Collection[str]) -> Variant:
    return replace(
        group[0],
        keys={key: value for key, value in group[0].keys.items() if key not in aside},
        marks={key: value for key, value in group[0].marks.items() if key not in aside},
        runs=[run for each in group for run in each.runs],
        results=[row for each in group for row in each.results],
    )
