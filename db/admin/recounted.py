"""What an upgrade has changed in tables, in sentences with the command that changes it back."""

import shlex
from collections.abc import Iterable
from itertools import groupby

from sqlalchemy import Connection, select

from ...core.basics.errors import listing
from ...core.basics.text import count
from ..schema import rivals, runs


def sentences(connection: Connection) -> list[str]:
    """Schema 0003 and those before let any rerun replace, and counted unknown endings."""
    named = select(runs.c.study, runs.c.run_id).order_by(runs.c.study, runs.c.id)
    back = connection.execute(named.where(runs.c.id.in_(select(rivals.c.run))))
    said = [
        f"Back in sight in {study}: {which}, which a run with another group, name or code had "
        f"replaced. `worldlab retire {shlex.quote(study)}` archives old code's runs, and "
        "`worldlab archive RUN` any one."
        for study, which in _by_study(back)
    ]
    unknown = named.where(runs.c.ending_unknown, runs.c.precedence.is_(None), ~runs.c.archived)
    return said + [
        f"No longer counted in {study}: {which}, whose ending is unknown. "
        "`worldlab edit RUN --status succeeded` lets one in, and "
        "`worldlab edit --where status=unknown --status succeeded` all."
        for study, which in _by_study(connection.execute(unknown))
    ]


def _by_study(rows: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    grouped = [(study, [id_[:8] for _, id_ in own]) for study, own in groupby(rows, lambda r: r[0])]
    return [(study, f"{count(len(ids), 'run')} ({listing(ids)})") for study, ids in grouped]
