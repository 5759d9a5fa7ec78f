"""One run of `probe`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...contract.budget import Inputs
from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...harness.means import LEARNED, mean_of
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Array
from ...numerics.linear import Scaler
from ...worlds.point_mass.physics import INPUTS, split
from ..world_model.pipeline import learned
from .experiment import QUANTITIES, ProbeConfig
from .measures import READOUTS, control_of
from .readouts import Readouts

_FRAMES = "visible frames of test trajectories"
_RANDOM_REMOVALS = 16
_MOST_USE_FRAMES = 500

Splits = Mapping[str, Mapping[str, Array]]


def phases(positions: Array) -> Array:
    """The handcrafted encoder: sines and cosines of the positions."""
    return np.concatenate([np.cos(2 * np.pi * positions), np.sin(2 * np.pi * positions)], axis=1)


def run(config: ProbeConfig, context: Context) -> Iterator[Record]:
    """Probe the user's encoder, the handcrafted one and the learned model."""
    everything = config.world.sample(config.trajectories, context.rng("trajectories"))
    splits = split(everything)
    context.channels.add_splits(splits, privileged=["true_state"])
    if config.model:
        taken = [LEARNED, "phases", "simulator", *READOUTS, *map(control_of, READOUTS)]
        own = own_model(config.model, context, ["encode", "__call__"], taken)
        yield from _probe(config, context, splits, own, f"{own.name}/")
        yield from own.weights()
    if context.rehearsing:
        return
    yield from _probe(config, context, splits, ModelUnderTest("phases", phases, context), "")
    for subject in learned(context):
        yield from _probe(config, context, splits, subject, f"{LEARNED}/")
    context.channels.grant("simulator", reads=["true_state"])
    hidden = ~everything["visible"].ravel()
    yield from mean_of(
        hidden, method="simulator", metric="hidden_fraction", split="all", population="all frames"
    )


def _encode(subject: ModelUnderTest, handed: Inputs, visible: Array, width: int | None) -> Array:
    """The representation of each visible frame."""
    if subject.offers("encode"):
        return subject.ask("encode", handed, (*visible.shape, width))[visible]
    positions = handed.inputs()["observations"][visible]
    return subject.ask("__call__", positions, (int(visible.sum()), width))


def _probe(
    config: ProbeConfig, context: Context, splits: Splits, subject: ModelUnderTest, prefix: str
) -> Iterator[Record]:
    data = subject.grant(INPUTS if subject.offers("encode") else ["observations"])
    subject.fit(data["train"], data["dev"], len(splits["train"]["visible"]))
    states: dict[str, Array] = {}
    for name, each in splits.items():
        states[name] = _encode(
            subject, data[name], each["visible"], states["train"].shape[1] if states else None
        )
    test = splits["test"]["visible"]
    readouts = Readouts(context, subject.name, prefix, states, config.features)
    for quantity, part in QUANTITIES.items():
        true = {name: each["true_state"][each["visible"]][:, part] for name, each in splits.items()}
        yield from readouts.scores(quantity, true, "true_state", test.nonzero()[0], _FRAMES)
        if subject.offers("imagine") and readouts.finite:
            directions = readouts.best("linear", true).weights
            scaled = readouts.inputs["linear"]["test"]
            for result in _use(
                config, context, subject, test, data["test"], readouts.scaler, scaled, directions
            ):
                yield replace(result, condition=quantity)


def _use(
    config: ProbeConfig,
    context: Context,
    subject: ModelUnderTest,
    visible: Array,
    test: Inputs,
    scaler: Scaler,
    scaled: Array,
    directions: Array,
) -> Iterator[Result]:
    """Set some directions of the state to their train mean, and see how far predictions move."""
    rng = context.rng("removal")
    trajectory, step = visible.nonzero()
    rows = rng.permutation(np.flatnonzero(step + config.horizon < visible.shape[1]))[
        :_MOST_USE_FRAMES
    ]
    ahead = (trajectory[rows, None], step[rows, None] + np.arange(config.horizon))
    actions = {"actions": test["actions"][ahead]} if "actions" in test else {}

    def imagined(removed: Array) -> Array:
        basis = np.linalg.qr(removed).Q
        states = (scaled[rows] - scaled[rows] @ basis @ basis.T) * scaler.scale + scaler.mean
        given = Inputs(subject.name, "test", {"states": states} | actions)
        return subject.ask("imagine", given, (len(rows), config.horizon, 2))

    intact = imagined(directions[:, :0])

    def change(removed: Array) -> float:
        return float(np.sqrt(((imagined(removed) - intact) ** 2).sum(axis=-1).mean()))

    probed = np.float64(change(directions))
    random = np.mean([change(rng.normal(size=directions.shape)) for _ in range(_RANDOM_REMOVALS)])
    with np.errstate(all="ignore"):
        values = {
            "removal_change": probed,
            "random_removal_change": random,
            "use_ratio": probed / random,
        }
    for metric, value in values.items():
        yield Result(
            method=subject.name, metric=metric, value=float(value), n=len(rows), population=_FRAMES
        )
