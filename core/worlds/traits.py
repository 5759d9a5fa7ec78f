"""What an environment can tell the tests about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..numerics.arrays import Array


@dataclass(frozen=True, kw_only=True)
class Traits:
    """An environment that has one as its attribute `traits` is tested with what it says."""

    state: Callable[[], Mapping[str, Any]] | None = None
    """Gives the true quantities by name, as they are now."""
    baselines: Mapping[str, Any] = field(default_factory=dict)
    """Models by name. Each stands in the tests whose methods it has, after its `fit` if any."""
    observed: str | None = None
    """The quantity that the observation measures, perhaps with noise. Distances with no condition
    are this quantity's, in its own units."""
    read_state: Callable[[Array], Array] | None = None
    """With `observed`: from observations (row, step, width) to states (row, step, column)."""

    def __post_init__(self) -> None:
        if (self.observed is None) != (self.read_state is None):
            raise ValueError("observed and read_state go together")
