"""Fit a config to a dataset: which sensors, conditions, repeats and entities play which part."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ...basics.errors import InputError, listing, unknown
from ...contract.experiment import Generated, StoredDataset
from ...datasets import grid, synthetic
from ...datasets.dataset import (
    MIN_DEV_ENTITIES,
    MIN_TEST_ENTITIES,
    Dataset,
    condition_label,
    held_out_sizes,
)
from ...datasets.splits import DEV, TEST
from ...datasets.synthetic import SyntheticHaptic
from ...episodes.kinds import of_kind
from ...numerics.arrays import Array
from ..held_out import roles
from . import partial_copy
from .config import ConditionName, PanelsConfig

C = TypeVar("C", bound=PanelsConfig)

# (direction, speed, force). Each panel has both forces and a spread of speeds and directions.
CLUSTER_PANELS = (
    ((0, 20, 500), (45, 40, 1000), (90, 60, 500), (135, 30, 1000), (180, 50, 500),
     (270, 20, 1000), (315, 60, 1000)),
    ((0, 50, 1000), (90, 30, 1000), (135, 60, 500), (180, 20, 1000), (225, 40, 500),
     (315, 30, 500)),
)  # fmt: skip


def data_source(config: PanelsConfig) -> str | Generated:
    """The stored dataset's name, or what determines the generated one."""
    if config.dataset != synthetic.NAME:
        return config.dataset
    return Generated(synthetic.NAME, (config.synthetic or SyntheticHaptic()).model_dump())


def dataset_for(config: PanelsConfig, stored: StoredDataset | None) -> Dataset:
    """The stored dataset, or else the generated one."""
    if stored is None:
        return synthetic.generate(config.synthetic or SyntheticHaptic())
    return of_kind(stored, Dataset, "give each kind a study of its own")


def prepare(config: C, stored: StoredDataset | None, taken: Collection[str]) -> C:
    """The config with every blank filled and one spelling for each panel.

    No sensor may have a name that one of the experiment's other methods has `taken`.
    """
    if stored and config.synthetic:
        raise InputError(f"The synthetic settings do not apply to the dataset {stored.name!r}.")
    dataset = dataset_for(config, stored)
    filled = {"synthetic": None if stored else config.synthetic or SyntheticHaptic()}
    config = config.model_copy(
        update=filled | _sensors(config, dataset, taken) | _repeats(config, dataset)
    )
    config = config.model_copy(update=_panels(config, dataset))
    return config.model_copy(update=_sizes(config, dataset))


def remarks(config: PanelsConfig, stored: Dataset | None) -> list[str]:
    """What a prepared config takes from a copy of Cluster Haptic."""
    if stored is None or not partial_copy.is_cluster(stored):
        return []
    design = Design(config, stored)
    usable, panels = len(design.usable()), [len(panel) for panel in design.panels.values()]
    whole = usable == len(grid.GROUPS) and sum(panels) + len(design.bridge) == len(grid.CONDITIONS)
    partial = " This copy is partial, so the figures are not those of the full study."
    return [
        f"{stored.name}: {usable} of {len(grid.GROUPS)} surfaces, with {config.test_entities} for "
        f"test and {config.dev_entities} for dev; panels of {panels[0]} and {panels[1]} "
        f"conditions; {len(design.bridge)} bridge queries; rank {config.rank}."
        + ("" if whole else partial)
    ]


class Design:
    """A prepared config as indices into its dataset."""

    def __init__(self, config: PanelsConfig, dataset: Dataset) -> None:
        assert config.sensors
        assert config.target
        self.dataset, self.sensors, self.target = dataset, config.sensors, config.target
        self.panels = {
            "A": _positions(dataset.labels, config.panel_a),
            "B": _positions(dataset.labels, config.panel_b),
        }
        seen = self.panels["A"] + self.panels["B"]
        self.bridge = [index for index in range(len(dataset.conditions)) if index not in seen]
        self.fit_repeats = _positions(dataset.repeats, config.fit_repeats)
        self.score_repeats = _positions(dataset.repeats, config.score_repeats)
        self.unasked = 0
        if partial_copy.is_cluster(dataset):
            kept = partial_copy.bridge(self._bridged()[self._panelled()])
            self.bridge, self.unasked = np.array(self.bridge)[kept].tolist(), int((~kept).sum())

    def usable(self) -> Array:
        """Indices of the entities that have a recording everywhere the experiment needs one."""
        return np.flatnonzero(self._panelled() & self._bridged().all(axis=1))

    def own_split(self, scored: str) -> dict[str, Array]:
        """The usable entities to fit on, to choose on and to score, by the dataset's splits."""
        assert self.dataset.splits
        every = self.dataset.splits.positions(self.dataset.entities)
        usable = {split: np.intersect1d(each, self.usable()) for split, each in every.items()}
        for split, each in usable.items():
            if len(each) < (least := MIN_DEV_ENTITIES if split == DEV else MIN_TEST_ENTITIES):
                raise InputError(
                    f"The split {split} of {self.dataset.name!r} needs {least} entities that have "
                    f"every recording needed, but has {len(each)}."
                )
        return roles(usable, scored, [np.arange(len(self.dataset.entities))], MIN_DEV_ENTITIES)

    def _panelled(self) -> Array:
        seen = self.panels["A"] + self.panels["B"]
        return np.all(_has(self.dataset, self.sensors, [self.fit_repeats])[:, seen], axis=1)

    def _bridged(self) -> Array:
        both = [self.fit_repeats, self.score_repeats]
        return _has(self.dataset, [self.target], both)[:, self.bridge]

    def recordings(
        self, sensor: str, entities: Array, conditions: list[int], repeats: list[int]
    ) -> Array:
        """(entity, repeat, condition, feature), with NaN where nothing was recorded."""
        return self.dataset.sensors[sensor][entities][:, conditions][:, :, repeats].swapaxes(1, 2)


def panel_channel(sensor: str, panel: str) -> str:
    """The channel that one branch reads."""
    return f"{sensor}/panel_{panel.lower()}"


def _has(dataset: Dataset, sensors: Sequence[str], repeats: Sequence[list[int]]) -> Array:
    """(entity, condition): whether every sensor has one of each list of repeats."""
    found = [dataset.recorded(s)[:, :, some].any(axis=2) for s in sensors for some in repeats]
    return np.all(found, axis=0)


def _positions(every: Sequence[object], chosen: Sequence[object] | None) -> list[int]:
    return [index for index, item in enumerate(every) if item in (chosen or ())]


def _sensors(config: PanelsConfig, dataset: Dataset, taken: Collection[str]) -> dict[str, object]:
    known = sorted(dataset.sensors)
    usual = known == ["accel", "audio"] or partial_copy.is_cluster(dataset)
    if config.sensors is None and len(known) != 2 and not usual:
        raise InputError(f"Set sensors to two of those in {dataset.name!r}: {listing(known)}.")
    first, second = config.sensors or (("audio", "accel") if usual else known)
    target = config.target or second
    for sensor in (first, second, target):
        if sensor not in known:
            raise InputError(unknown("sensor", sensor, known))
    if first == second:
        raise InputError(f"Expected two different sensors, but got {first!r} twice.")
    if clash := {first, second} & set(taken):
        raise InputError(
            f"The sensor {min(clash)!r} has a method's name; rename it in the dataset."
        )
    return {"sensors": (first, second), "target": target}


def _panels(config: PanelsConfig, dataset: Dataset) -> dict[str, object]:
    given: list[Sequence[ConditionName] | None] = [config.panel_a, config.panel_b]
    labels, panels = dataset.labels, {}
    if given == [None, None] and tuple(dataset.axes) == grid.AXES:
        given = [[condition_label(dataset.axes, c) for c in each] for each in CLUSTER_PANELS]
        if partial_copy.is_cluster(dataset):
            fitted = _positions(dataset.repeats, config.fit_repeats)
            wanted = [_positions(labels, each) for each in given]
            kept = partial_copy.panels(wanted, _has(dataset, config.sensors or (), [fitted]))
            given = [[labels[index] for index in each] for each in kept]
    for key, panel in zip(("panel_a", "panel_b"), given, strict=True):
        if panel is None:
            raise InputError(
                f"Set {key} to some conditions of {dataset.name!r}: {listing(labels)}."
            )
        named = [_label(condition, dataset) for condition in panel]
        for label in named:
            if label not in labels:
                raise InputError(unknown(f"{key} condition", label, labels))
        panels[key] = tuple(label for label in labels if label in named)
    if shared := [label for label in panels["panel_a"] if label in panels["panel_b"]]:
        raise InputError(f"The panels must not overlap, but both hold {listing(shared)}.")
    if len(panels["panel_a"]) + len(panels["panel_b"]) == len(labels):
        raise InputError("The panels hold every condition; leave at least one as a bridge query.")
    return dict(panels)


def _label(condition: ConditionName, dataset: Dataset) -> str:
    names = [axis.name for axis in dataset.axes]
    if isinstance(condition, str):
        return condition
    levels = condition if isinstance(condition, Mapping) else {names[0]: condition}
    if set(levels) != set(names):
        raise InputError(
            f"A condition of {dataset.name!r} needs {listing(names)}, but got {condition}."
        )
    return condition_label(dataset.axes, [levels[name] for name in names])


def _repeats(config: PanelsConfig, dataset: Dataset) -> dict[str, object]:
    every = list(dataset.repeats)
    fit, score = set(config.fit_repeats or ()), set(config.score_repeats or ())
    if absent := (fit | score) - set(every):
        raise InputError(f"{dataset.name!r} has no repeat {min(absent)}; it has {listing(every)}.")
    fit = fit or (set(every) - score if score else set(every[: (len(every) + 1) // 2]))
    score = score or set(every) - fit
    if fit & score:
        raise InputError(
            f"fit_repeats and score_repeats must not overlap, but both hold {min(fit & score)}."
        )
    if not fit or not score:
        raise InputError(
            f"Expected a repeat to fit and another to score, but there are only {listing(every)}."
        )
    return {"fit_repeats": tuple(sorted(fit)), "score_repeats": tuple(sorted(score))}


def _sizes(config: PanelsConfig, dataset: Dataset) -> dict[str, object]:
    design, is_cluster = Design(config, dataset), partial_copy.is_cluster(dataset)
    usable, given = len(design.usable()), {config.test_entities, config.dev_entities}
    if dataset.splits:
        train, dev, test = map(len, design.own_split(TEST).values())
        usable = train + dev + test
    elif is_cluster and given <= {None, partial_copy.PAPER_ENTITIES}:
        test, dev = held_out_sizes(usable, partial_copy.PAPER_SHARE)
    else:
        test, dev = held_out_sizes(usable)
        test, dev = config.test_entities or test, config.dev_entities or dev
    rank = config.rank
    if is_cluster and "rank" not in config.model_fields_set:
        rank = min(rank, max(usable - test - dev - 1, 1))
    if usable < test + dev + rank + 1:
        raise InputError(
            f"Too few entities: {usable} of the {len(dataset.entities)} in {dataset.name!r} have "
            f"every recording needed, but {test} for test, {dev} for dev and {rank + 1} "
            f"to fit a chart of rank {rank} make {test + dev + rank + 1}."
        )
    width = len(design.bridge) * len(dataset.features[design.target])
    if rank > width:
        raise InputError(f"rank is {rank}, but a bridge response has only {width} values.")
    return {"test_entities": test, "dev_entities": dev, "rank": rank}
