"""The two kinds of dataset: sensor recordings and episodes.

Both have a `kind`, `units`, `groups` and `splits`, and can give their `shape`, `remarks` and
`fingerprint`, draw splits, and be stored as bytes.
"""

from typing import TypeVar

from ..basics.errors import UnsupportedError
from ..datasets.dataset import Dataset
from ..numerics.arrays import Bundle
from .episode_set import EpisodeSet

D = TypeVar("D", Dataset, EpisodeSet)

_HOLDS = {Dataset.kind: "sensor recordings", EpisodeSet.kind: "episodes"}


def from_bytes(name: str, data: bytes) -> Dataset | EpisodeSet:
    """The dataset whose `to_bytes` these are. Only episodes are stored with their kind."""
    bundle = Bundle.from_bytes(data)
    return (EpisodeSet if "kind" in bundle.labels else Dataset).from_bundle(name, bundle)


def of_kind(dataset: Dataset | EpisodeSet, needed: type[D], advice: str) -> D:
    """The dataset, for a caller that can use only one kind. Raises UnsupportedError for another."""
    if not isinstance(dataset, needed):
        raise UnsupportedError(
            f"The dataset {dataset.name!r} holds {_HOLDS[dataset.kind]}, and this needs "
            f"{_HOLDS[needed.kind]}; {advice}."
        )
    return dataset
