"""A user's compiler on a sensor dataset: a fresh copy for each sensor and panel."""

from collections.abc import Collection, Generator, Iterable
from copy import copy
from typing import Any

import numpy as np

from ...contract.budget import Budget, Inputs
from ...contract.records import Artifact
from ...models.config import Model
from ...models.under_test import own_model
from .accuracy import Prediction
from .bench import Bench, ResponseScaler
from .design import panel_channel


def branches(
    config: Model, bench: Bench, keys: Iterable[tuple[str, str]], taken: Collection[str]
) -> Generator[Artifact, None, dict[tuple[str, str], Prediction]]:
    """The predictions of a copy for each (sensor, panel). Each method pays as ours do."""
    found, spent = {}, dict[str, list[Budget]]()
    for sensor, panel in keys:
        found[sensor, panel] = yield from _branch(config, bench, sensor, panel, taken)
        of_this_copy = copy(bench.context.channels.budgets[config.method])
        for method in (config.method, f"{config.method}/{sensor}"):
            spent.setdefault(method, []).append(of_this_copy)
    for method, copies in spent.items():
        parts: list[Any] = [bench.executor, *copies]
        bench.context.channels.spend(
            method,
            train_units=copies[0].train_units,
            updates=_total([each.updates for each in parts]),
            parameters=_total([each.parameters for each in parts]),
        )
    return found


def _total(amounts: list[int | None]) -> int | None:
    return None if None in amounts else sum(filter(None, amounts))


def _branch(
    config: Model, bench: Bench, sensor: str, panel: str, taken: Collection[str]
) -> Generator[Artifact, None, Prediction]:
    """It gets standardised `recordings` and their `queries`, and learns the `coordinate`."""
    design = bench.design
    subject = own_model(config, bench.context, ["locate"], [*taken, *design.sensors])
    channel, method = panel_channel(sensor, panel), f"{subject.name}/{sensor}"
    reads = [channel]
    if subject.declared("reads", (), ["responses", "coordinate"]):  # both are of the bridge
        reads.append(bench.bridge)
    bench.grant(subject.name, reads)
    granted = bench.grant(method, reads)

    scaler, data = ResponseScaler.fit(granted["train"][channel]), {}
    for split, handed in granted.items():
        arrays = {
            "recordings": scaler(handed[channel]),
            "queries": bench.queries[design.panels[panel]],
        }
        if bench.bridge in handed:
            arrays["responses"] = bench.scaler(handed[bench.bridge])
            arrays["coordinate"] = bench.coordinates(handed)
        taught = () if bench.bridge in reads else ("responses", "coordinate")
        data[split] = Inputs(subject.name, split, arrays, taught)

    subject.fit(data["train"], data["dev"], len(data["train"]["recordings"]), channel)
    located = [
        subject.ask("locate", each, (len(each["recordings"]), bench.config.rank))
        for each in (data["test"], data["dev"])
    ]
    yield from subject.weights(f"trained {channel.replace('/', ' ')}")
    return bench.predict(np.concatenate(located))
