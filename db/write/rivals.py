"""What a script is told when its run stands beside an earlier one, and does not replace it."""

import shlex

from sqlalchemy import Connection, bindparam, select

from ..schema import rivals, runs
from .changes import Changes

_OWN, _OTHER = runs.alias(), runs.alias()
_SAME = [_OTHER.c[key] == _OWN.c[key] for key in ("config_hash", "seed", "study")]
_RIVAL = (
    select(_OTHER.c.run_id, rivals.c.apart, _OWN.c.study)
    .where(_OWN.c.id == bindparam("run"), *_SAME, _OTHER.c.id != _OWN.c.id)
    .where(rivals.c.run == _OTHER.c.id, rivals.c.later == _OWN.c.id)
    .order_by(_OTHER.c.created_at.desc())  # by id, SQLite would walk the whole study
    .limit(1)
)


def remarks(connection: Connection, run: int, changes: Changes) -> list[str]:
    """A sentence on the latest rival of a run that has just finished. The usual run has none."""
    if not changes.end or not (found := connection.execute(_RIVAL, {"run": run}).first()):
        return []
    said = f"has the config and seed of run {found.run_id[:8]} but differs in its {found.apart}"
    retire = f"worldlab retire {shlex.quote(found.study)}"
    advice = f" Once the new code has every seed, `{retire}` archives the old."
    return [f"{said}, so tables show both.{advice if found.apart == 'code' else ''}"]
