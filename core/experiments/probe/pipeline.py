"""One run of `probe`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...contract.budget import Handed
from ...contract.experiment import Context
from ...contract.records import Record, Result
from ...models.subject import Subject, own_model
from ...numerics.arrays import Array
from ...numerics.linear import Ridge, Scaler
from ...worlds.point_mass import INPUTS, split
from ..diagnostics import LEARNED, mean_of
from ..world_model.pipeline import learned
from .experiment import QUANTITIES, READOUTS, ProbeConfig, control_of

_FRAMES = "visible frames of test trajectories"
_RANDOM_REMOVALS = 16
_MOST_USE_FRAMES = 500

Splits = Mapping[str, Mapping[str, Array]]


def phases(positions: Array) -> Array:
    """The handcrafted encoder: sines and cosines of the positions."""
    return np.concatenate([np.cos(2 * np.pi * positions), np.sin(2 * np.pi * positions)], axis=1)


def r_squared(predicted: Array, true: Array) -> float:
    """1 − squared error ÷ variance, both summed over the components."""
    return float(1 - ((predicted - true) ** 2).sum() / ((true - true.mean(axis=0)) ** 2).sum())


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
    yield from _probe(config, context, splits, Subject("phases", phases, context), "")
    for subject in learned(context):
        yield from _probe(config, context, splits, subject, f"{LEARNED}/")
    context.channels.grant("simulator", reads=["true_state"])
    hidden = ~everything["visible"].ravel()
    yield from mean_of(
        hidden, method="simulator", metric="hidden_fraction", split="all", population="all frames"
    )


def _encode(subject: Subject, handed: Handed, visible: Array, width: int | None) -> Array:
    """The representation of each visible frame."""
    if subject.offers("encode"):
        return subject.ask("encode", handed, (*visible.shape, width))[visible]
    positions = handed.inputs()["observations"][visible]
    return subject.ask("__call__", positions, (int(visible.sum()), width))


def _probe(
    config: ProbeConfig, context: Context, splits: Splits, subject: Subject, prefix: str
) -> Iterator[Record]:
    data = subject.grant(INPUTS if subject.offers("encode") else ["observations"])
    subject.fit(data["train"], data["dev"], len(splits["train"]["visible"]))
    states: dict[str, Array] = {}
    for name, each in splits.items():
        states[name] = _encode(
            subject, data[name], each["visible"], states["train"].shape[1] if states else None
        )
    finite = all(np.isfinite(each).all() for each in states.values())
    if not finite:  # the fits need numbers; the scores will still be NaN
        states = {name: np.nan_to_num(each, posinf=0, neginf=0) for name, each in states.items()}
    scaler = Scaler.fit(states["train"])
    scaled = {name: scaler(each) for name, each in states.items()}
    rng, width = context.rng("features"), scaled["train"].shape[1]
    mixing, shift = (
        rng.normal(size=(width, config.features)) / np.sqrt(width),
        rng.normal(size=config.features),
    )
    inputs = {
        "linear": scaled,
        "nonlinear": {name: np.tanh(each @ mixing + shift) for name, each in scaled.items()},
    }

    for quantity, part in QUANTITIES.items():
        true = {name: each["true_state"][each["visible"]][:, part] for name, each in splits.items()}
        shuffled = true | {
            name: context.rng(f"shuffle {name}").permutation(true[name])
            for name in ("train", "dev")
        }
        fits = {}
        for readout, features in inputs.items():
            for method, targets in (
                (prefix + readout, true),
                (control_of(prefix + readout), shuffled),
            ):
                fit = fits[method] = _readout(features, targets)
                _charge(context, subject, method, len(splits["train"]["visible"]), fit)
                predicted = fit(features["test"]) if finite else np.full_like(true["test"], np.nan)
                yield from _scores(
                    method, quantity, fit, predicted, true["test"], splits["test"]["visible"]
                )
        if subject.offers("imagine") and finite:
            directions = fits[prefix + "linear"].weights
            for result in _use(
                config,
                context,
                subject,
                splits["test"]["visible"],
                data["test"],
                scaler,
                scaled["test"],
                directions,
            ):
                yield replace(result, condition=quantity)


def _readout(features: Mapping[str, Array], targets: Mapping[str, Array]) -> Ridge:
    return Ridge.choose(
        features["train"],
        targets["train"],
        lambda fit: -r_squared(fit(features["dev"]), targets["dev"]),
    )


def _charge(context: Context, subject: Subject, method: str, units: int, fit: Ridge) -> None:
    """A readout reads what its encoder reads, and is supervised on the true state."""
    encoder = context.channels.budgets[subject.name]
    context.channels.grant(
        method, reads=encoder.reads, supervision={"true_state", *encoder.supervision}
    )
    context.channels.spend(
        method, train_units=units, parameters=fit.weights.size + fit.intercept.size
    )


def _scores(
    method: str, quantity: str, fit: Ridge, predicted: Array, true: Array, visible: Array
) -> Iterator[Result]:
    # Each frame's share of R², so that trajectories average to the whole by their frames.
    shares = 1 - ((predicted - true) ** 2).sum(axis=1) / true.var(axis=0).sum()
    overall, *units = mean_of(
        shares,
        visible.nonzero()[0],
        method=method,
        metric="r2",
        condition=quantity,
        population=_FRAMES,
    )
    yield from (overall, *units)
    yield replace(overall, metric="probe_dimension", value=len(fit.weights))
    yield replace(overall, metric="probe_strength", value=fit.strength)


def _use(
    config: ProbeConfig,
    context: Context,
    subject: Subject,
    visible: Array,
    test: Handed,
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
        given = Handed(subject.name, "test", {"states": states} | actions)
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
