"""Named arrays with JSON labels, as safetensors bytes. Nothing stored is a pickle."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..basics.hashing import canonical_json

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Bundle:
    """Named `arrays`, and JSON `labels` that explain them, such as ids, axis names and settings."""

    arrays: Mapping[str, Array]
    labels: Mapping[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """As a safetensors file. The same content always gives the same bytes."""
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        # One key only, since safetensors writes several in no fixed order.
        return safetensors.numpy.save(arrays, {"labels": canonical_json(self.labels)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The inverse of `to_bytes`."""
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        labels = json.loads(header.get("__metadata__", {}).get("labels", "{}"))
        return cls(safetensors.numpy.load(data), labels)


@dataclass(frozen=True)
class LazyRows:
    """Stands for an array too large to hold. Indexing it reads just the rows that are asked for."""

    shape: tuple[int, ...]
    read: Callable[[Array], Any]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        first = first.cpu().numpy() if hasattr(first, "cpu") else first
        rows = np.arange(len(self))[first]
        found = self.read(np.atleast_1d(rows))
        return found[(slice(None) if rows.ndim else 0, *rest)]

    def then(self, convert: Callable[[Array], Any]) -> "LazyRows":
        """The same rows, each batch put through `convert` as it is read."""
        return LazyRows(self.shape, lambda rows: convert(self.read(rows)))


def sections(parts: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    """Several sets of arrays as one, under names such as 'part/weight'."""
    return {
        f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()
    }


def section(arrays: Mapping[str, Array], part: str) -> dict[str, Array]:
    """One of the sets that `sections` joined."""
    prefix = f"{part}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class SharedRow:
    """Stands for an array of so many rows that are all the same."""

    row: Array
    rows: int
