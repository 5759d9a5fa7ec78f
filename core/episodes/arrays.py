"""`worldlab.Episodes`: a dataset from arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..basics.errors import InputError
from ..basics.text import check_name, count
from ..basics.values import listed, scalar
from ..numerics.arrays import Array
from ..settings.config import validate
from .assembly.assemble import assemble
from .episode_set import EpisodeSet
from .frames import Clip, are_frames
from .roles import ColumnKinds, Found, Recording, Roles

SETTINGS = (*ColumnKinds.model_fields, "discrete", "actions_lead", "auto_reset", "step_s")


class Episodes(EpisodeSet):
    """Episodes to evaluate a model on. Raises InputError for streams that do not fit together.

    Each stream is an array (episode, step, ...), or a list of arrays (step, ...) where episodes
    differ in length. `observations` and `state` may be dicts of them. Frames are uint8
    (height, width, channel). `actions[t]` leads from step t to t + 1, and the last may be absent.
    With no `state`, each column of the vector observations is a quantity. `groups` has a label for
    each episode. Mark generated data as `synthetic`, and its results are marked too.
    The arguments from `angles` to `auto_reset` are the settings of `worldlab data add`.

    `splits` gives the members of `test`, and perhaps of `dev`, `train` and any `test-NAME`. A
    member is an episode's position, or the name of an episode or a group. Unless it is given,
    `train` is the rest.
    """

    def __init__(
        self,
        observations: Any,
        actions: Any = None,
        state: Any = None,
        *,
        angles: Sequence[str] = (),
        degrees: Sequence[str] = (),
        quaternions: Sequence[str] = (),
        choices: Sequence[str] = (),
        trusted: Sequence[str] = (),
        discrete: bool | None = None,
        actions_lead: Literal["from", "to"] | None = None,
        auto_reset: bool | None = None,
        visible: Any = None,
        groups: Any = None,
        step_s: float | None = None,
        name: str | None = None,
        synthetic: bool = False,
        splits: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"observations": observations, "actions": actions, "state": state}
        about = {"groups": groups, "angles": angles, "step_s": step_s, "splits": splits}
        about |= {"degrees": degrees, "quaternions": quaternions, "choices": choices}
        about |= {"trusted": trusted, "discrete": discrete}
        about |= {"actions_lead": actions_lead, "auto_reset": auto_reset}
        found = from_arrays(given | {"visible": visible}, about, {})
        found.synthetic = bool(synthetic)
        vars(self).update(vars(assemble(found)))
        unnamed = name is None
        self.name = f"episodes-{self.fingerprint()[:8]}" if unnamed else check_name("name", name)


def from_arrays(
    given: Mapping[str, Any], about: Mapping[str, Any], others: Mapping[str, Any], where: str = ""
) -> Found:
    """Recordings from the streams that `Episodes` takes, and its arguments `about` them.

    `others` are streams that have no role yet, and `where` names the file that they are from.
    """
    streams, groups, splits = dict(others), about.get("groups"), about.get("splits")
    roles = {key: np.asarray(about[key]).tolist() for key in SETTINGS if about.get(key) is not None}
    for role, value in given.items():
        if isinstance(value, Mapping) and role in ("observations", "state"):
            named = {str(key): each for key, each in value.items()}
            roles[role] = {key: f"{role}.{key}" if key in streams else key for key in named}
            roles[role] |= {key: f"{role}.{key}" for key in named if key in given}
            streams |= {roles[role][key]: each for key, each in named.items()}
        elif value is not None:
            roles[role], streams[role] = role, value

    if isinstance(splits, Mapping):
        roles["splits"] = {name: _members(each) for name, each in splits.items()}
    elif splits is not None:
        raise InputError("Expected splits as a dict, such as {'test': [0, 1]}.")

    split = {name: _by_episode(where, name, value) for name, value in streams.items()}
    labels = None if groups is None else [str(each) for each in np.ravel(groups).tolist()]
    sizes = {name: len(each) for name, each in split.items()}
    sizes |= {} if labels is None else {"groups": len(labels)}
    first, size = next(iter(sizes.items()), ("", 0))
    for name in (name for name in sizes if sizes[name] != size):
        raise InputError(
            f"{where}{name!r} has {count(sizes[name], 'episode')}, but {first!r} has {size:,}."
        )
    recordings = [
        Recording(
            f"{index:04}",
            f"{where}episode {index}" if where else f"Episode {index}",
            {name: each[index] for name, each in split.items()},
            None if labels is None else labels[index],
        )
        for index in range(size)
    ]
    return Found("", recordings, validate(Roles, roles, "argument"))


def _members(given: Any) -> list[Any]:
    """A list, range, set or array of a split's members, or just one, as plain values."""
    return list(map(scalar, listed(given.tolist() if hasattr(given, "tolist") else given)))


def _by_episode(where: str, name: str, value: Any) -> list[Array | Clip]:
    try:
        each = [v if isinstance(v, Clip) else np.asarray(_off_device(v)) for v in value]
    except (TypeError, ValueError):
        each = [np.asarray(None)]
    if any(not isinstance(one, Clip) and one.ndim == 0 for one in each):
        raise InputError(
            f"{where}Expected {name!r} as an array (episode, step, ...) or a list of arrays "
            f"(step, ...), but got {type(value).__name__} {getattr(value, 'shape', '')}".strip()
            + "."
        )
    return [
        Clip.of_array(one)
        if not isinstance(one, Clip) and are_frames(one.shape[1:], one.dtype)
        else one
        for one in each
    ]


def _off_device(value: Any) -> Any:
    return value.detach().cpu() if hasattr(value, "detach") else value
