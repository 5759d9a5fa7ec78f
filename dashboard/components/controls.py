"""Controls for any options of a request. Each value stands in the address, under its name."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from ...core.analysis.requests.options import Option
from ...core.analysis.requests.shared import FILTERS
from ...core.basics.values import listed
from . import address, widgets

_ACROSS = 5


def controls(options: Sequence[Option], offered: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Gives each option's value. `offered` has the values to pick from, by option."""
    values, ordered = {}, sorted(options, key=lambda each: each.type is bool)
    for start in range(0, len(ordered), _ACROSS):
        row = ordered[start : start + _ACROSS]
        widths = [2 if each.form is FILTERS else 1 for each in row]
        for column, each in zip(st.columns(widths, vertical_alignment="bottom"), row, strict=True):
            with column:
                values[each.name] = _control(each, offered)
    return values


def _control(option: Option, offered: Mapping[str, Sequence[str]]) -> Any:
    name, label, unset = option.name, option.title, option.unset.capitalize()
    if option.type is bool:
        negated = f"No {label.lower()}" if option.default else label
        return address.flag(negated, name, option.meaning) != option.default
    if name in offered and option.default == ():
        return address.several(label, name, offered[name], unset or "None")
    if (choices := offered.get(name, option.choices)) and option.default:
        return address.choose(label, name, list(dict.fromkeys([*listed(option.default), *choices])))
    if choices:
        return address.optional(label, name, choices, unset or "As usual")
    example = option.example or (option.form.metavar if option.form else option.metavar)
    help = widgets.FILTER_HELP if option.form is FILTERS else option.meaning
    help += " Put ; between several." if option.form else ""
    if not (text := address.text(label, name, str(option.default or example or ""), help).strip()):
        return None
    if option.form:
        return option.form.read([part.strip() for part in text.split(";") if part.strip()])
    try:
        return option.type(text)
    except ValueError:
        return text  # the request says what is wrong with it
