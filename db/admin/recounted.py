"""What an upgrade has changed in tables, in sentences with the command that changes it back."""

import shlex
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, select

from ...core.basics.errors import listing
from ...core.basics.text import count
from ..schema import rivals, runs
from ..which_runs import among
from ..write import tracked
from .editing import replacements


def recount(connection: Connection) -> list[str]:
    """Finish an upgrade from schema 0003 or before.

    There any rerun replaced, unknown endings counted, and where a run wrote was part of its hash.
    """
    before = set(replacements(connection))
    rivalled = set(connection.scalars(select(rivals.c.run))) - before
    hidden = set(replacements(connection)) - before if tracked.rehash(connection) else set()
    unknown = runs.c.ending_unknown & runs.c.precedence.is_(None) & ~runs.c.archived
    back = [
        f"Back in sight in {study}: {which}, which a run with another group, name or code had "
        f"replaced. `worldlab retire {shlex.quote(study)}` archives old code's runs, and "
        "`worldlab archive RUN` any one."
        for study, which in _by_study(connection, among(rivalled))
    ]
    unseen = [
        f"No longer counted in {study}: {which}, whose ending is unknown. "
        "`worldlab edit RUN --status succeeded` lets one in, and "
        "`worldlab edit --where status=unknown --status succeeded` all."
        for study, which in _by_study(connection, unknown)
    ]
    replaced = [
        f"Now replaced in {study}: {which}, by a rerun that differs only in a secret, or in where "
        "or when it wrote. `worldlab edit RUN --name NAME` brings one back."
        for study, which in _by_study(connection, among(hidden))
    ]
    return [*back, *unseen, *replaced]


def _by_study(connection: Connection, which: ColumnElement[bool]) -> list[tuple[str, str]]:
    query = select(runs.c.study, runs.c.run_id).where(which).order_by(runs.c.study, runs.c.id)
    studies = groupby(connection.execute(query), lambda run: run.study)
    grouped = [(study, [run.run_id[:8] for run in own]) for study, own in studies]
    return [(study, f"{count(len(ids), 'run')} ({listing(ids)})") for study, ids in grouped]
