"""A control for any option of a request. Its value stands in the address, under its name."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...core.analysis.requests.options import Option
from . import address


def control(option: Option, offered: Mapping[str, Sequence[str]]) -> Any:
    """Gives the option's value. `offered` has the values to pick from, for some options by name."""
    name, unset = option.name, option.unset.capitalize()
    label = option.label or name.replace("_", " ").capitalize()
    if option.type is bool:
        negated = f"No {label.lower()}" if option.default else label
        return address.flag(negated, name, option.meaning) != option.default
    if name in offered and isinstance(option.default, tuple):
        usual = unset or ", ".join(option.default)
        return address.several(label, name, offered[name], usual) or None
    if choices := offered.get(name, option.choices):
        usual = unset or str(option.default or "As usual")
        return address.optional(label, name, choices, usual)
    example = option.example or (option.form.metavar if option.form else option.metavar)
    help = option.meaning + (" Put ; between several." if option.form else "")
    if not (text := address.text(label, name, str(option.default or example or ""), help).strip()):
        return None
    if option.form:
        return option.form.read([part.strip() for part in text.split(";") if part.strip()])
    try:
        return option.type(text)
    except ValueError:
        return text  # the request says what is wrong with it
