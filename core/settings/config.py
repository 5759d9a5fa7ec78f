"""Typed settings, and one sentence for each way of getting them wrong."""

import json
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ..basics.dotted_keys import spell
from ..basics.errors import InputError, unknown
from ..basics.text import check_text
from ..basics.values import MAX_DEPTH


class Config(BaseModel):
    """The base of every config: frozen, with no unknown keys and no silent change of type."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @classmethod
    def as_written(cls, value: Any, folder: Path) -> Any:
        """Settings from a file in `folder`, with shorthands spelt out so that they can merge."""
        if not isinstance(value, Mapping):
            return value
        spelt = dict(value)
        for key in spelt:
            for option in types_at(cls, [key]):
                if isinstance(option, type) and issubclass(option, Config):
                    spelt[key] = option.as_written(spelt[key], folder)
        return spelt


C = TypeVar("C", bound=Config)


def as_tuple(values: Any) -> Any:
    """For a list of names or numbers, of which a single one needs no brackets."""
    if isinstance(values, str | int):
        return (values,)
    return tuple(values) if isinstance(values, list) else values


SomeNames = Annotated[tuple[str, ...], BeforeValidator(as_tuple)]
"""A list of names, of which a single one needs no brackets."""


def validate(model: type[C], values: Mapping[str, Any], kind: str = "config key") -> C:
    """`values` as a `model`, or an InputError about the first thing wrong with them."""
    _check_plain(values, kind, ())
    try:
        # Through JSON, where a strict model takes a list for a tuple and a table for a model.
        return model.model_validate_json(json.dumps(values))
    except ValidationError as error:
        # A misspelt key also leaves a required one missing; the spelling is the better news.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(_sentence(model, values, first, kind)) from None


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def nest(key: str, value: Any) -> dict[str, Any]:
    """A dotted key and its value as nested settings: 'a.b' and 1 give {'a': {'b': 1}}."""
    first, *rest = key.split(".", MAX_DEPTH)
    for part in reversed(rest):
        value = {part: value}
    return {first: value}


def parse_setting(model: type[Config], setting: str) -> tuple[str, Any]:
    """KEY=VALUE from the command line: a TOML value, or bare text where the field is text."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not key:
        raise InputError(f"Expected --set KEY=VALUE, but got {setting!r}.")
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except (ValueError, RecursionError):
        return key, text
    wants_text = all(_is_text(option) for option in types_at(model, key.split(".")) or [None])
    return key, text if wants_text and not isinstance(value, str) else value


def parse_settings(model: type[Config], settings: Sequence[str]) -> dict[str, Any]:
    """Several KEY=VALUE as one set of nested settings. A later one wins."""
    values: dict[str, Any] = {}
    for setting in settings:
        values = merge(values, nest(*parse_setting(model, setting)))
    return values


def documented(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """(key, default, meaning) for each setting, those in nested tables too."""
    for name, info in model.model_fields.items():
        default = info.get_default(call_default_factory=True)
        plain = "" if default is None or isinstance(default, BaseModel) else default
        options, allowed = list(_options(info.annotation)), _literals(info.annotation)
        meaning = " ".join((info.description or "").split())
        meaning += f" One of: {', '.join(allowed)}." if allowed else ""
        yield prefix + name, "(required)" if info.is_required() else spell(plain), meaning
        for option in options:
            if isinstance(option, type) and issubclass(option, BaseModel):
                yield from documented(option, f"{prefix}{name}.")


def choices(model: type[Config], key: str) -> list[str]:
    """The values that a setting can take, as `--set` spells them; none if they are not few."""
    types = types_at(model, key.split("."))
    few = all(typing.get_origin(each) is Literal for each in types)
    return ["true", "false"] if types == [bool] else [v for t in types if few for v in _literals(t)]


def _literals(annotation: Any) -> list[str]:
    literals = (each for each in _options(annotation) if typing.get_origin(each) is Literal)
    return [spell(value) for each in literals for value in typing.get_args(each)]


def _options(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, without None."""
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        yield from _options(typing.get_args(annotation)[0])
    elif origin in (typing.Union, type(int | str)):
        for member in typing.get_args(annotation):
            yield from _options(member)
    elif annotation is not type(None):
        yield annotation


def _is_text(annotation: Any) -> bool:
    literal = typing.get_origin(annotation) is Literal
    return annotation is str or (literal and isinstance(typing.get_args(annotation)[0], str))


def _fields(types: Sequence[Any]) -> dict[str, Any]:
    models = [each for each in types if isinstance(each, type) and issubclass(each, BaseModel)]
    return {key: info.annotation for each in models for key, info in each.model_fields.items()}


def types_at(model: type[Config], path: Sequence[str]) -> list[Any]:
    """What the setting at that path may be."""
    types: list[Any] = [model]
    for key in path:
        fields = _fields(types)
        types = list(_options(fields[key])) if key in fields else []
    return types


def _check_plain(value: Any, kind: str, path: tuple[str, ...], depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"The {kind} {path[0]!r} is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, Mapping):
        for key, item in value.items():
            _check_plain(item, kind, (*path, check_text(kind, str(key))), depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            _check_plain(item, kind, path, depth + 1)
    elif isinstance(value, str):
        check_text(f"value of {'.'.join(path)!r},", value)
    elif not (value is None or isinstance(value, int | float)):
        raise InputError(
            f"The {kind} {'.'.join(path)!r} takes text, numbers, lists or tables, "
            f"but got the {type(value).__name__} {value}."
        )


def _sentence(model: type[Config], values: Any, error: Any, kind: str) -> str:
    # pydantic's location also names members of unions; keep the parts that the user wrote.
    path: list[str] = []
    for part in error["loc"]:
        if isinstance(values, Mapping) and part in values:
            path.append(part)
            values = values[part]
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        siblings = _fields(types_at(model, path[:-1]))
        return unknown(kind, key, (".".join([*path[:-1], name]) for name in siblings))
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        return f"The {kind} {'.'.join([*path, error['loc'][-1]])!r} is required."
    if error["type"] == "missing":
        return f"The {kind} {key!r} has too few items: {spell(values)}."
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    reason = error["msg"].replace("a valid array", "a list").replace("Tuple", "the list")
    reason = reason.replace("Input should", "it should").replace(" after validation", "")
    got = json.dumps(error["input"], ensure_ascii=False, default=str)
    return f"The {kind} {key!r} cannot take {got[:80]}: {reason[0].lower()}{reason[1:]}."
