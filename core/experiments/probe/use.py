"""Whether a model uses what a probe found: take it out of the latent, and see predictions move."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ...basics.errors import ExperimentError, UnsupportedError
from ...contract.records import Record, Result, Unmeasured
from ...harness.asking.encoding import Encoding
from ...harness.asking.forecaster import Forecaster
from ...harness.harness import Harness
from ...numerics.arrays import Array
from ...numerics.linear import Scaler

if TYPE_CHECKING:
    from ...models.under_test import ModelUnderTest

_RANDOM_REMOVALS = 16


def measured(
    harness: Harness,
    model: "ModelUnderTest",
    encoding: Encoding,
    scaler: Scaler,
    probed: Mapping[str, Array],
) -> list[Record]:
    """`probed` has each quantity's directions (width, direction) in the standardised latent.

    A probe needs only `encode`, so a `predict` that cannot be asked here is no error.
    """
    try:
        return list(_changes(Forecaster(harness, model, encoding=encoding), scaler, probed))
    except (ExperimentError, UnsupportedError) as error:
        return [Unmeasured(model.name, "use_ratio", str(error))]


def _changes(
    forecaster: Forecaster, scaler: Scaler, probed: Mapping[str, Array]
) -> Iterator[Result]:
    harness, model = forecaster.harness, forecaster.subject
    windows = harness.to_predict()
    intact, rng = forecaster.forecast(windows).state, harness.rng("removal")

    @np.errstate(all="ignore")
    def change(directions: Array) -> np.float64:
        with _without(model, scaler, np.linalg.qr(directions).Q):
            moved = forecaster.forecast(windows).state
        distances = harness.distances(moved, intact)
        return np.float64(np.sqrt(np.mean(distances.get("", np.nan) ** 2)))

    @cache
    def by_chance(shape: tuple[int, ...]) -> np.float64:
        return np.float64(
            np.mean([change(rng.normal(size=shape)) for _ in range(_RANDOM_REMOVALS)])
        )

    about: dict[str, Any] = {"n": len(windows), "population": f"windows of {harness.source}"}
    for quantity, weights in probed.items():
        # The columns of a choice sum to 1, so they have one direction fewer than they seem to.
        directions = scipy.linalg.orth(weights, rcond=1e-9)
        if directions.shape[1] >= len(directions):
            raise UnsupportedError("Its latent is so narrow that nothing would be left of it.")
        own, random = change(directions), by_chance(directions.shape)
        with np.errstate(all="ignore"):
            found = {"removal_change": own, "random_removal_change": random}
            found["use_ratio"] = own / random
        for metric, value in found.items():
            yield Result(method=model.name, metric=metric, condition=quantity, value=value, **about)


@contextmanager
def _without(model: "ModelUnderTest", scaler: Scaler, basis: Array) -> Iterator[None]:
    """Meanwhile, the run's copy of the model encodes these directions as their training mean."""
    changed = []

    def removing(encode: Any, *arguments: Any, **options: Any) -> Any:
        latents = encode(*arguments, **options)
        if np.prod(getattr(latents, "shape", ())[2:]) != len(basis):
            return latents
        like = getattr(latents, "new_tensor", np.asarray)
        mean, scale, axes = map(like, (scaler.mean, scaler.scale, basis))
        flat = latents.reshape(*latents.shape[:2], -1)
        changed.append(True)
        return (flat - (flat - mean) / scale @ axes @ axes.T * scale).reshape(latents.shape)

    with model.encoding_by(removing):
        yield
    if not changed:
        raise UnsupportedError("Its predict must call its own encode, to start from that latent.")
