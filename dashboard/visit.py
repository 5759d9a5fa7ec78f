"""What a visitor has chosen on the page that they are at. This is the only record of it.

A visit begins with a link, Back or a reload, and takes its choices from the address. After that:

- The address is only written. The browser sends it with every input, but that copy is out of date
  until our last answer has arrived. navigation.js numbers the visits, which tells the two apart.
- A widget is only read. If the record comes to differ from it, a new widget takes its place.
  Setting its value would race with the visitor, whose next input could bring the old value back.

Streamlit's `bind="query-params"` would not do. It writes labels for values, leaves out a default
that may change, carries choices to the next page, and cannot bind a table's ticks.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import streamlit as st

NUMBER = "_visit"
"""In the address as it is sent either way, and never as it is shown: 'NUMBER PAGE'."""

Changes = Mapping[str, list[str]]
"""Values by their keys. A key with none is taken out."""


@dataclass
class Control:
    """A widget. It is to be drawn under `key`, and began with the value `first`."""

    key: str
    first: Any
    last: Any
    made_of: object
    read: Callable[[Any], Any]
    means: Callable[[Any], Changes]


@dataclass
class Visit:
    """A key of `values` that begins with _ is a draft, which stays out of the address."""

    number: int
    path: str
    values: dict[str, list[str]]
    untouched: bool = True
    """Whether there has been no input yet, so that every choice is the link's."""
    defaults: set[str] = field(default_factory=set)
    """The keys whose values nobody chose. Another study has defaults of its own."""
    cleared_by: dict[str, Callable[[str], bool]] = field(default_factory=dict)
    """For a key, whether an input to another takes it out."""
    controls: dict[str, Control] = field(default_factory=dict)

    @property
    def public(self) -> dict[str, list[str]]:
        """The choices that stand in the address."""
        return {key: each for key, each in self.values.items() if not key.startswith("_")}

    def change(self, changes: Changes) -> None:
        """Alter the record, and not yet the address."""
        self.values = {key: each for key, each in {**self.values, **changes}.items() if each}


def begin(path: str) -> None:
    """Start drawing a page, from its address if the visitor has just come to it."""
    sent = st.query_params.get(NUMBER, "").partition(" ")[0]
    number = int(sent) if sent.isdecimal() and len(sent) < 10 else 0
    before: Visit | None = st.session_state.get("visit")
    if before is None or number > before.number or path != before.path:
        values = {key: st.query_params.get_all(key) for key in st.query_params if key[:1] != "_"}
        st.session_state["visit"] = Visit(max(number, before.number if before else 0), path, values)
    catch_up()


def now() -> Visit:
    """The visit that is going on."""
    found: Visit = st.session_state["visit"]
    return found


def catch_up() -> None:
    """Record the inputs that have arrived. A fragment or a callback starts with this.

    Widgets' own callbacks would not do: one is lost if a second input interrupts it.
    """
    visit = now()
    for control in list(visit.controls.values()):
        if control.key not in st.session_state:
            continue
        if (value := control.read(st.session_state[control.key])) != control.last:
            _take(visit, control.means(value))
            control.last = value
    _write_address(visit)


def control(
    name: str,
    wanted: Any,
    means: Callable[[Any], Changes],
    *,
    made_of: object = None,
    read: Callable[[Any], Any] = lambda value: value,
) -> Control:
    """The widget that shows `wanted`: the one from before if it does, and otherwise a new one.

    `means` gives the changes that a value asks for, once `read` has given it the form of `wanted`.
    A widget is also replaced when what it is `made_of` changes.
    """
    controls = now().controls
    found = controls.get(name)
    if found and found.key in st.session_state and (found.last, found.made_of) == (wanted, made_of):
        found.means = means
    else:
        found = controls[name] = Control(uuid4().hex, wanted, wanted, made_of, read, means)
    return found


def get_all(key: str) -> list[str]:
    """The values that are chosen under a key."""
    return list(now().values.get(key, ()))


def get(key: str, otherwise: str = "") -> str:
    """The value that is chosen under a key."""
    return (get_all(key) or [otherwise])[-1]


def keep(key: str, values: list[str]) -> None:
    """Record a choice, or with no values take it out."""
    if get_all(key) != values:
        (visit := now()).change({key: values})
        _write_address(visit)


def _take(visit: Visit, changes: Changes) -> None:
    cleared = {key for key, by in visit.cleared_by.items() if any(map(by, changes))}
    if "study" in changes:
        cleared |= visit.defaults
    visit.defaults -= {*cleared, *changes}
    visit.untouched = False
    visit.change({key: [] for key in cleared} | dict(changes))


def _write_address(visit: Visit) -> None:
    st.query_params.from_dict(visit.public | {NUMBER: [f"{visit.number} {visit.path}"]})
