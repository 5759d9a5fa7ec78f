"""How a dataset's splits serve a test: which one is scored, and what is fitted and chosen on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..basics.errors import UnsupportedError
from ..basics.hashing import digest
from ..contract.budget import Channels
from ..contract.experiment import Context, stream
from ..contract.records import Artifact, Record, Result, Unmeasured, of_split
from ..datasets.splits import DEV, TEST, TRAIN
from ..numerics.arrays import Array
from ..worlds.shifts import PREFIX

Pipeline = Callable[[Any, Context], Iterable[Record]]


def roles(
    splits: Mapping[str, Array], scored: str, labels: Iterable[Array], least: int = 1
) -> dict[str, Array]:
    """The units to fit on, to choose on and to score, as 'train', 'dev' and 'test'.

    Where there is no dev split, or it is what is scored, a quarter of `train` is chosen on, and at
    `least` so many. Units with one label stay together, by the first `labels` that allow that.
    """
    train = splits[TRAIN]
    if DEV in splits and scored != DEV:
        return {TRAIN: train, DEV: splits[DEV], TEST: splits[scored]}
    for own in (each[train] for each in labels):
        if len(every := np.unique(own)) > least:
            drawn = stream(0, "dev").permutation(every)[: max(round(len(every) / 4), least)]
            chosen = np.isin(own, drawn)
            return {TRAIN: train[~chosen], DEV: train[chosen], TEST: splits[scored]}
    raise UnsupportedError(
        "The split train is too small to spare a part on which baselines and readouts can choose "
        "their settings; add to it."
    )


def on_each_test_split(run: Pipeline) -> Pipeline:
    """`run`, which scores `context.split` and calls it 'test', for each test split and shift."""

    def scored(config: Any, context: Context) -> Iterator[Record]:
        splits = context.dataset and context.dataset.splits
        further = (
            splits.tests[1:] if splits else [PREFIX + n for n in getattr(config, "shifts", ())]
        )
        if not (splits or further) or context.model_only:
            yield from run(config, context)
            return
        context, records = replace(context, several_splits=bool(further)), list[Record]()
        for record in run(config, context):
            records.append(record)
            yield record
        said = {each for each in records if not isinstance(each, Result)}
        for split in further:
            try:
                found = list(run(config, replace(context, split=split, channels=Channels())))
            except UnsupportedError as error:  # which must not cost the other splits
                yield Unmeasured("", f"anything on {split}", str(error))
            else:
                yield from _renamed((each for each in found if each not in said), split)
        if not splits:
            return
        for method, budget in context.channels.budgets.items():
            own = [r for r in records if isinstance(r, Result) and r.method == method]
            if not any(np.isnan(each.value) for each in own):  # as any weights' may all be
                budget.results_hash = digest(repr(own).encode())

    return scored


def _renamed(records: Iterable[Record], split: str) -> Iterator[Record]:
    """Learning curves, and results that are not of the test split, came with the first split."""
    for record in records:
        if isinstance(record, Result) and record.split == TEST:
            yield replace(record, split=split)
        elif isinstance(record, Artifact):
            yield replace(record, name=of_split(record.name, split))
        elif isinstance(record, Unmeasured):
            yield replace(record, metric=f"{record.metric} on {split}")
