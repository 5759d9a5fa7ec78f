"""The roles that streams usually have, going by their names."""

from collections.abc import Mapping
from typing import Any

from ..frames import Clip
from ..roles import Roles

_ACTIONS = ("action", "actions")
_STATES = ("observation.state", "state", "proprio", "observation", "observations")


def usual_roles(streams: Mapping[str, Any], step_s: float | None = None) -> Roles:
    """Cameras are the sensors. Without any, the state is what is observed."""
    cameras = tuple(name for name, each in streams.items() if isinstance(each, Clip | None))
    actions, state = (
        tuple(name for name in usual if name in streams and name not in cameras)[:1]
        for usual in (_ACTIONS, _STATES)
    )
    return Roles(observations=cameras or state, actions=actions, state=state, step_s=step_s)
