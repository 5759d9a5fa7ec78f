"""Mask the secrets that a database already holds, and leave no copy of them in its files."""

import io
import json
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, Table, and_, or_, select, update

from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError
from ...core.basics.text import count
from ...core.basics.values import config_json
from ...core.settings import masks
from ...core.settings.provenance import PATCH, SNAPSHOT
from .. import schema
from ..engine.database import Database, take_turns
from ..files import blobs, garbage
from ..schema import artifacts, runs
from ..write.masked import TEXTS, is_patch
from ..write.tracked import rehash

_JSON = ("config", "requires", "training")
_COLUMNS = {
    runs: (*TEXTS, *_JSON, "dataset"),
    schema.attempts: tuple(name for name in TEXTS if name in schema.attempts.c),
    schema.params: ("value_text",),
    schema.tags: ("value",),
    schema.logs: ("text",),
    schema.step_files: ("caption",),
}
_ROWS_AT_ONCE = 500


def mask(database: Database) -> list[str]:
    """Mask every run in one transaction, rewrite the database's files, and say what was done."""
    masks.remember(database.location.secrets())
    masks.remember_surroundings()
    with database.write() as connection:
        take_turns(connection)
        # First meet them all, since one run may have printed what only another's config names.
        for row in _rows(connection, runs):
            masks.remember_in([json.loads(row["config"]), row["command"]])
        for _ in _masked_files(connection):
            pass

        changed, unrunnable = set[int](), set[int]()
        for table in _COLUMNS:
            for run, values in _mask_table(connection, table):
                changed.add(run)
                if values.keys() & {"config", "requires"}:
                    unrunnable.add(run)
        for old, content in _masked_files(connection):
            ours = and_(artifacts.c.sha256 == old, _is_code())
            edit = update(artifacts).where(ours).values(sha256=blobs.put(connection, content))
            for run, name in connection.execute(edit.returning(*artifacts.c["run", "name"])).all():
                changed.add(run)
                if name == SNAPSHOT:
                    unrunnable.add(run)
        for run in unrunnable:
            _mark(connection, run)
        said = [f"Masked secrets in {count(len(changed), 'run')}."]
        if rehashed := rehash(connection):
            said.append(f"Gave {count(rehashed, 'run')} the config hash that new runs get.")
    garbage.collect(database)
    _rewrite(database)
    if changed:
        said.append("Earlier backups and reports still hold those secrets, so revoke them.")
    return said


def _rows(connection: Connection, table: Table) -> Iterator[Any]:
    query = select(*table.primary_key, *table.c[_COLUMNS[table]])
    yield from connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).mappings()


def _mask_table(connection: Connection, table: Table) -> list[tuple[int, dict[str, Any]]]:
    """Each run of which a row has changed, with the row's new values."""
    edits = []
    for row in _rows(connection, table):
        new = {name: _masked(table, row, name) for name in _COLUMNS[table] if row[name]}
        if values := {name: text for name, text in new.items() if text != row[name]}:
            edits.append(({column.name: row[column.name] for column in table.primary_key}, values))
    for key, values in edits:
        number = {"value_number": None} if table is schema.params else {}
        connection.execute(update(table).filter_by(**key).values(values | number))
    return [(key["id" if table is runs else "run"], values) for key, values in edits]


def _masked(table: Table, row: Any, column: str) -> str:
    stored: str = row[column]
    if table not in (schema.params, schema.tags) and column not in _JSON:
        return masks.text(stored)
    if column == "requires":  # the rest is digests, under the names of users' modules
        whole = json.loads(stored)
        command = masks.settings(whole.get("command"))
        same = command == whole.get("command")
        return stored if same else config_json(whole | {"command": command})
    name = "" if column in _JSON else row["name"]
    # A setting that is a list is stored as JSON, and any other text as it is.
    try:
        value = json.loads(stored) if stored[0] in "[{" else stored
    except ValueError:
        value = stored
    if (new := masks.settings(value, name)) == value:
        return stored
    return config_json(new) if column in _JSON else spell(new)


def _is_code() -> Any:
    return or_(artifacts.c.name == SNAPSHOT, artifacts.c.name.endswith(PATCH))


def _masked_files(connection: Connection) -> Iterator[tuple[str, bytes]]:
    """The hash and the masked content of each patch or snapshot that has a secret."""
    found = connection.execute(select(*artifacts.c["name", "sha256"]).where(_is_code()).distinct())
    ways: dict[str, Callable[[bytes], bytes]] = {
        sha256: masks.patch if is_patch(name) else _masked_snapshot
        for name, sha256 in found.all()
        if name == SNAPSHOT or is_patch(name)
    }
    for sha256, way in ways.items():
        if (new := way(old := blobs.get(connection, sha256))) != old:
            yield sha256, new


def _masked_snapshot(packed: bytes) -> bytes:
    out, changed = io.BytesIO(), False
    with (
        tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as old,
        tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as new,
    ):
        for member in old:
            file = old.extractfile(member) if member.isfile() else None
            content = file.read() if file else b""
            if masks.line_of_secret(content):
                content, changed = masks.patch(content), True
                member.size = len(content)
            new.addfile(member, io.BytesIO(content))
    return out.getvalue() if changed else packed


def _mark(connection: Connection, run: int) -> None:
    """Keep workers from running what is no longer what was asked for."""
    its = select(runs.c.requires).filter_by(id=run, tracked=False)
    if requires := connection.scalar(its):
        marked = config_json(json.loads(requires) | {masks.MARK: True})
        connection.execute(update(runs).filter_by(id=run).values(requires=marked))


def _rewrite(database: Database) -> None:
    """Both kinds of database keep the bytes of old rows until their files are written anew."""
    if database.location.path:
        if not garbage.shrink(database):
            raise InputError(
                "The secrets are masked, but their bytes stay in the file while another "
                "process is reading it. End that, and run `worldlab db mask` again."
            )
        return
    names = ", ".join(table.name for table in (*_COLUMNS, schema.blob_chunks))
    with closing(database.engine.raw_connection()) as pooled:
        driver: Any = pooled.driver_connection
        pooled.detach()
        driver.autocommit, skipped = True, []
        driver.add_notice_handler(lambda notice: skipped.append(notice.message_primary))
        driver.execute(f"VACUUM (FULL, ANALYZE) {names}")
    if any("skipping" in each for each in skipped):
        raise InputError(
            "The secrets are masked, but only the database's owner can take their bytes out of "
            "its files. Run `worldlab db mask` again as the owner."
        )
