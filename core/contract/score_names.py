"""A score is one of a run's numbers under one name, by which runs are filtered and sorted."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

OF_CURVES = ("last", "min", "max")
# The prefixes that say which kind of thing a key means.
SETTING, SCORE, RESULT = "config.", "score.", "result."

_SPECIAL = re.compile('[:()"]')


def of_result(result: Mapping[str, Any]) -> str:
    """Such as `nmse`, `nmse:mine` or `nmse:mine:dev:AB`. Defaults at the end are left off."""
    parts = [result[key] for key in ("metric", "method", "split", "condition")]
    for default in ("", "test", ""):
        if parts[-1] != default:
            break
        parts.pop()
    return _join(*parts)


def of_curve(kind: str, name: str, method: str) -> str:
    """Such as `last(loss)` or `min(loss:mine)`."""
    return f"{kind}({_join(name, method) if method else _join(name)})"


def parts(name: str) -> dict[str, str]:
    """The metric, method, split and condition in a name, and its `kind` if it is a curve's."""
    curve = re.fullmatch(r"(last|min|max)\((.*)\)", name, re.S)
    pieces = re.findall(r'(?:^|:)("(?:[^"\\]|\\.)*"|[^:]*)', curve[2] if curve else name)
    texts = [json.loads(piece) if piece.startswith('"') else piece for piece in pieces]
    defaults = {"metric": "", "method": "", "split": "test", "condition": ""}
    return defaults | dict(zip(defaults, texts, strict=False)) | {"kind": curve[1] if curve else ""}


def _join(*parts: str) -> str:
    """The parts, quoted where that is needed so that no two things share a name."""
    return ":".join(
        json.dumps(part, ensure_ascii=False) if _SPECIAL.search(part) else part for part in parts
    )


def has_curves(names: Iterable[str]) -> bool:
    """Whether any of these scores is a curve's."""
    return any(name.startswith("last(") for name in names)
