"""A request's options: how one is declared, checked, and written as the words of a command."""

import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeVar

from ...basics.dotted_keys import spell
from ...basics.errors import InputError, unknown
from ...basics.text import check_long
from ...basics.values import finite, listed, scalar, shown


@dataclass(frozen=True)
class Form:
    """For a type that is not one plain value. Each text follows a flag of its own in a command."""

    metavar: str
    checked: Callable[[str, Any], Any]
    read: Callable[[list[str]], Any] = list
    written: Callable[[Any], list[str]] = list


@dataclass(frozen=True)
class Option:
    """All that the command line, Python, a paper file and a page know of one field."""

    help: str
    metavar: str | None = None
    unset: str = ""
    """What happens if it is not given, where the default does not show that."""
    within: tuple[int, int] = (0, 10_000)
    """For a whole number."""
    word: str = ""
    """Its flag without the dashes, if that is not its name."""
    label: str = ""
    """Its control's, if that is not its name."""
    example: str = ""
    """For its control to show while it is empty."""
    name: str = ""
    default: Any = None
    type: Any = str
    form: Form | None = None

    @property
    def flag(self) -> str:
        """A switch that is on at first has a flag that turns it off."""
        word = self.word or self.name.replace("_", "-")
        return f"--no-{word}" if self.default is True else f"--{word}"

    @property
    def title(self) -> str:
        """The name of its control on a page."""
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def meaning(self) -> str:
        """Its help, with what happens if it is not given."""
        return f"{self.help} Default: {self.unset}." if self.unset else self.help

    @property
    def choices(self) -> tuple[str, ...]:
        """The values that it may have, if they are few."""
        return typing.get_args(self.type) if typing.get_origin(self.type) is Literal else ()

    def checked(self, value: Any) -> Any:
        """The value as the request holds it. None stands for the default."""
        if value is None:
            return self.default
        if self.form:
            return self.form.checked(self.name, value)
        if self.choices:
            return one_of(self.name, value, self.choices)
        if self.type is int:
            return whole(self.name, value, *self.within)
        if typing.get_origin(self.type) is not tuple:
            return _PLAIN[self.type](f"option {self.name}", value)
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise InputError(f"{self.name} takes {self.metavar}, but got {shown(value)}.")
        pairs = zip(typing.get_args(self.type), value, strict=True)
        return tuple(_PLAIN[kind](f"part of {self.name}", part) for kind, part in pairs)


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """Declare a field of a request. `more` are fields of `Option`."""
    return field(default_factory=lambda: default, metadata={Option: Option(help, metavar, **more)})


Other = TypeVar("Other", bound="Options")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Fields that were declared with `option`. Every value is checked as it is given."""

    def __post_init__(self) -> None:
        for name, each in self.options().items():
            object.__setattr__(self, name, each.checked(getattr(self, name)))

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """By name."""
        found = {}
        for each in fields(cls):
            kind, form = _parts(each.type)
            default = each.default_factory()  # type: ignore[operator]
            about = {"name": each.name, "default": default, "type": kind, "form": form}
            found[each.name] = replace(each.metadata[Option], **about)
        return found

    @classmethod
    def of(cls, values: Mapping[str, Any], kind: str = "option") -> Self:
        """From values whose names a user typed."""
        for name in (name for name in values if name not in cls.options()):
            raise InputError(unknown(kind, name, cls.options()))
        return cls(**values)

    def given(self) -> dict[str, Any]:
        """The values that are not the defaults."""
        values = ((each, getattr(self, name)) for name, each in self.options().items())
        return {each.name: value for each, value in values if value != each.default}

    def to(self, other: type[Other], **changes: Any) -> Other:
        """A request of another kind, with the options that the two share."""
        return other(**{k: v for k, v in self.given().items() if k in other.options()} | changes)


def one_of(name: str, value: Any, choices: Sequence[str]) -> Any:
    """The value, if it is among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(unknown(name, value, choices))
    return value


def whole(name: str, value: Any, least: int, most: int) -> int:
    """The value, if it is a whole number in that range."""
    if isinstance(value, bool) or scalar(value) not in range(least, most + 1):
        raise InputError(
            f"{name} is a whole number of at least {least} and at most {most:,}, "
            f"but got {shown(value)}."
        )
    return int(value)


def texts(name: str, value: Any) -> tuple[str, ...]:
    """One text or several."""
    return tuple(check_long(f"option {name}", each) for each in listed(value))


def joined(metavar: str, checked: Callable[[str, Any], Any] = texts) -> Form:
    """A list that a command takes with commas between."""

    def read(given: list[str]) -> list[str]:
        return [part.strip() for text in given for part in text.split(",") if part.strip()]

    return Form(metavar, checked, read, lambda values: [",".join(values)])


def single(metavar: str, checked: Callable[[str, Any], Any]) -> Form:
    """One value, which a command gives as text, and Python in other ways too."""
    return Form(metavar, checked, lambda given: given[-1], lambda value: [str(value)])


def by_metric(metavar: str, checked: Callable[[str, Any], Any]) -> Form:
    """One value for every metric, or one for each by its name."""

    def each_checked(name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {metric: checked(name, each) for metric, each in value.items()} or None
        return checked(name, value)

    def read(given: list[str]) -> Any:
        parts = (text.rpartition("=") for text in given)
        found = {k: int(v) if re.fullmatch("[0-9]{1,9}", v) else v for k, _, v in parts}
        if "" in found and len(given) > 1:
            raise InputError(f"Expected one {metavar} for all metrics, or NAME={metavar} for each.")
        return found.get("", found)

    def written(value: Any) -> list[str]:
        return [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [spell(value)]

    return Form(f"[NAME=]{metavar}", each_checked, read, written)


def _switch(what: str, value: Any) -> bool:
    if scalar(value) not in (True, False):
        raise InputError(f"The {what} is true or false, but got {shown(value)}.")
    return bool(value)


def _parts(annotation: Any) -> tuple[Any, Form | None]:
    """A field's type without None, and its form if it has one."""
    if typing.get_origin(annotation) is Annotated:
        kind, form = typing.get_args(annotation)
        return kind, form
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        (annotation,) = set(typing.get_args(annotation)) - {NoneType}
    return annotation, None


_PLAIN: dict[type, Callable[[str, Any], Any]] = {str: check_long, float: finite, bool: _switch}

KEYS = joined("KEY,...")
Keys = Annotated[Sequence[str], KEYS]
Several = Annotated[Sequence[str], Form("NAME", texts)]
