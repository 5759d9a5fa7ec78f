"""Changed physics: an environment that is made in another way, and has the same spaces."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from ..basics.errors import InputError, listing
from ..settings.user_code import UserCode
from .environments import Environment, Simulator

PREFIX = "test-"
"""With the name of a shift, it is the name of its split."""

Shift = UserCode | dict[str, Any]

_NAME = re.compile(r"\w[\w-]{0,39}", re.ASCII)


def _read(shifts: Any) -> Any:
    """Text names a factory. A table is always arguments, even if one is called `object`."""
    if not isinstance(shifts, Mapping):
        raise ValueError("Expected shifts by name, such as shifts.heavy.g=15.")
    for name, shift in shifts.items():
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"Expected a shift's name to be up to 40 letters, digits, - or _, but got {name!r}."
            )
        if not (shift and isinstance(shift, str | Mapping | UserCode)):
            raise ValueError(
                f"Expected shifts.{name} to be arguments for the environment, as in "
                f"shifts.heavy.g=15, or a factory as module:function, but got {shift!r}."
            )
    return {name: UserCode(object=e) if isinstance(e, str) else e for name, e in shifts.items()}


def _written(shifts: Mapping[str, Shift]) -> dict[str, Any]:
    return {name: e.object if isinstance(e, UserCode) else e for name, e in shifts.items()}


# Any, since pydantic would take a table with the key `object` for code.
Shifts = Annotated[dict[str, Any], BeforeValidator(_read), PlainSerializer(_written)]
"""Each `Shift` by its name."""


def scored_in(shifts: Mapping[str, Shift], split: str) -> Shift | None:
    """The shift whose episodes a split has, if it is a shift's."""
    return {PREFIX + name: shift for name, shift in shifts.items()}.get(split)


def shifted(env: Environment, shift: Shift) -> Environment:
    """With the shift's arguments in place of its own. Another factory is called with none."""
    if isinstance(shift, UserCode):
        return env.model_copy(update={"id": None, "factory": shift, "args": {}})
    return env.model_copy(update={"args": env.args | shift})


def check_alike(usual: Simulator, changed: Simulator) -> None:
    """Raise InputError unless what was fitted in one can be asked in the other."""
    for kind in ("action", "observation"):
        before, after = (getattr(each.env, f"{kind}_space", None) for each in (usual, changed))
        if before != after:
            raise InputError(
                f"The {kind} space would be {after} instead of {before}; a shift must keep both "
                "spaces, since nothing is fitted again."
            )
    shapes = (
        {(name, np.shape(each)) for name, each in simulator.reset(0).streams.items()}
        for simulator in (usual, changed)
    )
    if differing := sorted({name for name, _ in next(shapes) ^ next(shapes)}):
        raise InputError(
            f"The two environments differ in {listing(differing)}; a shift must show the same "
            "sensors and quantities, in the same shapes."
        )
