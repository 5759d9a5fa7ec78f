"""A run's artifacts, media and samples of its machine."""

from collections.abc import Collection

from sqlalchemy import Connection, null, select

from ...core.analysis.variants import Row
from ...core.basics import archives
from ...core.basics.errors import InputError, listing, unknown
from .. import schema
from ..files import blobs
from ..schema import ARTIFACT, standing_files
from ..which_runs import among


def artifacts(connection: Connection, run: int) -> list[Row]:
    """Every version's name, step, hash and size: by name, and then in the order of saving."""
    plain, stepped = schema.artifacts.c, standing_files.c
    blob = schema.blobs.c["sha256", "size_bytes"]
    queries = (
        select(plain.name, null().label("step"), plain.set_at, *blob).where(
            plain.run == run, plain.sha256 == schema.blobs.c.sha256
        ),
        select(stepped.name, stepped.step, stepped.set_at, *blob).where(
            stepped.run == run, stepped.kind == ARTIFACT, stepped.sha256 == schema.blobs.c.sha256
        ),
    )
    found = [dict(row) for query in queries for row in connection.execute(query).mappings()]
    return sorted(found, key=lambda row: (row["name"], row["set_at"] or 0, row["step"] or 0))


def latest(connection: Connection, run: int, step: int | None = None) -> dict[str, Row]:
    """By name, the version of each artifact that was saved last, or that of one step."""
    return {row["name"]: row for row in artifacts(connection, run) if step in (None, row["step"])}


def version(connection: Connection, run: int, name: str, step: int | None = None) -> Row:
    """One artifact. A folder may be named without its slash."""
    every = artifacts(connection, run)
    for spelling in (name, name + archives.FOLDER):
        if named := [row for row in every if row["name"] == spelling]:
            if found := [row for row in named if step in (None, row["step"])]:
                return found[-1]
            steps = [str(row["step"]) for row in named if row["step"] is not None]
            has = f"its steps are {listing(steps)}" if steps else "it was saved without steps"
            raise InputError(f"The artifact {name!r} has no version at step {step}; {has}.")
    raise InputError(unknown("artifact", name, dict.fromkeys(row["name"] for row in every)))


def hashes(
    connection: Connection, run: int, names: Collection[str], step: int | None
) -> dict[str, str]:
    """The hashes of some artifacts by name, or without `names` of all. There must be some."""
    named = [version(connection, run, name, step) for name in names]
    if not (found := named or list(latest(connection, run, step).values())):
        raise InputError(f"The run has no artifacts{'' if step is None else f' at step {step}'}.")
    return {row["name"]: row["sha256"] for row in found}


def read(connection: Connection, run: int, name: str, step: int | None = None) -> bytes:
    """An artifact's content. FOLDER/FILE is one file of a folder, which itself comes as a tar."""
    known = latest(connection, run)
    for folder in known if name not in known else ():
        if folder.endswith(archives.FOLDER) and name.startswith(folder):
            sha256 = version(connection, run, folder, step)["sha256"]
            with blobs.stream(connection, sha256) as packed:
                content = archives.read_member(packed, name.removeprefix(folder))
            if content is not None:
                return content
    return blobs.get(connection, version(connection, run, name, step)["sha256"])


def media_names(connection: Connection, ids: Collection[int]) -> list[str]:
    """The names under which any of these runs has logged media."""
    own = schema.step_files.c
    query = select(own.name).distinct().where(among(ids, own.run), own.kind != ARTIFACT)
    return sorted(connection.scalars(query))


def media(connection: Connection, ids: Collection[int], name: str) -> list[Row]:
    """What these runs logged under one name, in order of step."""
    own = standing_files.c
    query = select(standing_files).where(among(ids, own.run), own.kind != ARTIFACT)
    query = query.where(own.name == name).order_by(own.step, own.method, own.position)
    return [dict(row) for row in connection.execute(query).mappings()]


def usage(connection: Connection, run: int) -> list[Row]:
    """What a run used of its machine, in order of time."""
    query = select(schema.usage).filter_by(run=run).order_by(schema.usage.c.logged_at)
    return [dict(row) for row in connection.execute(query).mappings()]
