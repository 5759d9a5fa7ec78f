"""A user's compiler on a sensor dataset: a fresh copy for each sensor and panel."""

from collections.abc import Collection, Generator

import numpy as np

from ...contract.budget import Handed
from ...contract.records import Artifact
from ...models.config import Model
from ...models.subject import own_model
from .bench import Bench
from .design import panel_channel
from .models import ResponseScaler
from .scoring import Prediction


def branch(
    config: Model, bench: Bench, sensor: str, panel: str, taken: Collection[str]
) -> Generator[Artifact, None, Prediction]:
    """It gets standardised `recordings` and their `queries`, and learns the `coordinate`."""
    design, model, channels = bench.design, bench.model, bench.context.channels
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
            arrays |= {
                "responses": model.scaler(handed[bench.bridge]),
                "coordinate": model.coordinates(handed),
            }
        taught = () if bench.bridge in reads else ("responses", "coordinate")
        data[split] = Handed(subject.name, split, arrays, taught)

    subject.fit(data["train"], data["dev"], len(data["train"]["recordings"]))
    spent = channels.budgets[subject.name]
    channels.spend(
        method, train_units=spent.train_units, updates=spent.updates, parameters=spent.parameters
    )
    located = [
        subject.ask("locate", each, (len(each["recordings"]), len(model.chart.spread)))
        for each in (data["test"], data["dev"])
    ]
    yield from subject.weights(f"trained {channel.replace('/', ' ')}")
    return bench.predict(np.concatenate(located))
