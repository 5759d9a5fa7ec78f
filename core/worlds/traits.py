"""What an environment can tell the tests about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..numerics.arrays import Array


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What an environment tells the tests about itself. Set it as the attribute `traits`."""

    state: Callable[[], Mapping[str, Any]] | None = None
    """Gives the true quantities by name, as they are now."""
    baselines: Mapping[str, Any] = field(default_factory=dict)
    """Models by name. Each joins the tests that it has methods for, after its `fit` if any."""
    observed: str | None = None
    """The quantity that the observation measures, perhaps with noise. Distances with no condition
    are this quantity's, in its own units."""
    read_state: Callable[[Array], Array] | None = None
    """With `observed`: from observations (row, step, width) to states (row, step, column)."""

    def __post_init__(self) -> None:
        if (self.observed is None) != (self.read_state is None):
            raise ValueError("observed and read_state go together")
