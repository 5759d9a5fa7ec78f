"""A user's compiler in `sensor-consistency`: a fresh copy for each of the four branches."""

import itertools
from collections.abc import Iterator

import numpy as np

from ...contract.budget import Handed
from ...contract.experiment import Context
from ...contract.records import Record
from ...models.config import Model
from ...models.subject import own_model
from .design import OTHER_METHODS, Design, panel_channel
from .models import ResponseModel, ResponseScaler
from .scoring import Prediction, Scorer


def run(
    config: Model, context: Context, design: Design, model: ResponseModel, scorer: Scorer
) -> Iterator[Record]:
    """It gets standardised `recordings` and their `queries`, and learns the `coordinate`."""
    branches, channels, queries = {}, context.channels, design.dataset.queries()
    for sensor, panel in itertools.product(design.sensors, design.panels):
        subject = own_model(config, context, ["locate"], [*OTHER_METHODS, *design.sensors])
        channel, method = panel_channel(sensor, panel), f"{subject.name}/{sensor}"
        reads = [channel]
        if subject.declared("reads", (), ["responses", "coordinate"]):  # both are of the bridge
            reads.append(model.channel)
        budget = {"reads": reads, "supervision": [model.channel]}
        channels.grant(subject.name, **budget)
        granted = channels.grant(method, **budget)

        scaler, data = ResponseScaler.fit(granted["train"][channel]), {}
        for split, handed in granted.items():
            arrays = {
                "recordings": scaler(handed[channel]),
                "queries": queries[design.panels[panel]],
            }
            if model.channel in handed:
                arrays |= {
                    "responses": model.scaler(handed[model.channel]),
                    "coordinate": model.coordinates(handed),
                }
            taught = () if model.channel in reads else ("responses", "coordinate")
            data[split] = Handed(subject.name, split, arrays, taught)

        subject.fit(data["train"], data["dev"], len(data["train"]["recordings"]))
        spent = channels.budgets[subject.name]
        channels.spend(
            method,
            train_units=spent.train_units,
            updates=spent.updates,
            parameters=spent.parameters,
        )
        rank = len(model.chart.spread)
        located = np.concatenate(
            [
                subject.ask("locate", each, (len(each["recordings"]), rank))
                for each in (data["test"], data["dev"])  # dev entities stand in as wrong ones
            ]
        )
        branches[sensor, panel] = Prediction(located, model.executor.apply(located))
        yield from subject.weights(f"trained {channel.replace('/', ' ')}")
    yield from scorer.own_results(config.method, branches)
