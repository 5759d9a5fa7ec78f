"""A request spelt out: as a command, and as an entry of a paper file."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ...basics.dotted_keys import spell
from ...basics.values import listed
from ..filters import equals
from ..variants import Row, Variant
from .plot import PlotRequest
from .shared import Request
from .table import TableRequest

Asked = TypeVar("Asked", bound=Request)


def command(request: Request) -> str:
    """For a POSIX shell."""
    words: list[str] = []
    for name, value in request.given().items():
        each = request.options()[name]
        if each.type is bool:
            words.append(each.flag)
        elif isinstance(value, tuple) and not each.form:
            words += [each.flag, *map(spell, value)]
        elif name != "studies":
            for text in each.form.written(value) if each.form else [spell(value)]:
                words += [f"{each.flag}={text}"] if text.startswith("-") else [each.flag, text]
    dashed = any(name.startswith("-") for name in request.studies)
    words = [*words, "--", *request.studies] if dashed else [*request.studies, *words]
    return shlex.join(["worldlab", "plot" if isinstance(request, PlotRequest) else "table", *words])


def entry(request: Request) -> str:
    """As TOML."""
    lines = [f"[{'figures' if isinstance(request, PlotRequest) else 'tables'}.mine]"]
    lines += [f"{name} = {_toml(value)}" for name, value in request.given().items()]
    return "\n".join(lines)


def for_a_page(advice: str) -> str:
    """Advice that names a table's flags, with the table builder's controls in their place."""
    names = {each.flag: each.title for each in TableRequest.options().values()}

    def control(flag: re.Match[str]) -> str:
        return f"the table builder's “{names[flag[0]]}”" if flag[0] in names else flag[0]

    return re.sub(r"(?<!\S)--[a-z-]+", control, advice)


def scoped(request: Asked, variants: Sequence[Variant]) -> Asked:
    """A request that names no study, made to ask for just these configs of the database."""
    if request.studies:
        return request
    keys = [each.keys for each in variants]
    marks = [equals(*mark) for mark in variants[0].marks.items()] if len(variants) == 1 else []
    where = [*only(keys, ["config"]), *marks, *listed(request.where)]  # type: ignore[arg-type]
    return replace(request, studies=list(dict.fromkeys(k["study"] for k in keys)), where=where)


def only(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    """Filters that allow just the values which these rows have."""
    return list(dict.fromkeys(equals(key, row[key]) for key in keys for row in rows))


def at_measure(row: Row) -> dict[str, Any]:
    """The `metric` and `where` of a request for what this result measures."""
    keys = ["split", "condition", *(["axis", "level"] if row["axis"] else [])]
    return {"metric": [row["metric"]], "where": only([row], keys)}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(k)} = {_toml(v)}' for k, v in value.items())} }}"
    alone = isinstance(value, tuple) and len(value) == 1
    return json.dumps(value[0] if alone else value, ensure_ascii=False).replace("\x7f", "\\u007f")
