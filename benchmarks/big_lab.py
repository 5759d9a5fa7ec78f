"""Fill a database with a large lab's runs, by copying one study that was really tracked."""

import random
from contextlib import closing

from sqlalchemy import Connection, Table, func, select, text

import worldlab
from worldlab.db import schema, studies
from worldlab.db.engine.database import is_postgres
from worldlab.db.engine.migrate import open_database

STUDY_RUNS, SEEDS, POINTS = 200, 5, 10


def fill(db: str, count: int) -> None:
    """Studies of 200 runs with 20 settings, 10 results and a 10-point curve each; 2% failed.

    A copy's indexed scores are drawn afresh, so that sorting by one meets no run of ties.
    """
    rng = random.Random(0)
    for index in range(STUDY_RUNS):
        if index % SEEDS == 0:
            config = {f"p{k}": rng.random() if k < 3 else 0.5 for k in range(20)}
        about = {"seed": index % SEEDS, "tags": f"tag-{index % 7}", "capture": False}
        run = worldlab.track("sweep-0", config, db=db, **about)
        for k in range(10):
            run.result(f"m{k}", rng.random(), method="net", better="lower")
        for step in range(POINTS):
            run.log({"loss": 1 / (step + 1)})
        run.finish("failed" if index % 50 == 7 else "succeeded")
    with closing(open_database(db, create=True)) as database:
        with database.write() as connection:
            _copy_study(connection, count // STUDY_RUNS - 1)
        if database.location.url:  # as autovacuum would have by now
            with database.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").execute(
                    text("VACUUM ANALYZE")
                )


def _copy_study(connection: Connection, copies: int) -> None:
    first = connection.scalar(select(func.min(schema.runs.c.id)).filter_by(study="sweep-0"))
    curve = connection.scalar(select(func.min(schema.curves.c.id)).filter_by(run=first))
    for copy in range(1, copies + 1):
        studies.begin(connection, f"sweep-{copy}", f"owner-{copy % 12}")
        last = first + STUDY_RUNS * (copy + 1)
        studies.count_in(connection, f"sweep-{copy}", list(range(last - STUDY_RUNS, last)))

    def copied(table: Table, key: str, start: int, **changed: str) -> None:
        changed = {key: f"{key} + {STUDY_RUNS} * copy"} | changed
        values = ", ".join(changed.get(column.name, f'"{column.name}"') for column in table.c)
        names = ", ".join(f'"{column.name}"' for column in table.c)
        for index in table.indexes:
            index.drop(connection)
        connection.execute(
            text(f"""
WITH RECURSIVE copies(copy) AS (
    SELECT 1 UNION ALL SELECT copy + 1 FROM copies WHERE copy < {copies}
  ),
  originals AS MATERIALIZED (SELECT * FROM {table.name} WHERE {key} >= {start})
INSERT INTO {table.name} ({names}) SELECT {values} FROM copies CROSS JOIN originals""")
        )
        for index in table.indexes:
            index.create(connection)

    postgres = is_postgres(connection)
    if postgres:  # which leaves out the checks of foreign keys
        connection.execute(text("SET LOCAL session_replication_role = replica"))
    copied(
        schema.runs,
        "id",
        first,
        run_id=f"(10000000 + id + {STUDY_RUNS} * copy) || substr(run_id, 9)",
        config_hash="substr(config_hash, 1, 4) || (10000000 + copy) || substr(config_hash, 13)",
        study="'sweep-' || copy",
        owner="'owner-' || (copy % 12)",
    )
    for table in (schema.params, schema.results, schema.tags):
        copied(table, "run", first)
    fresh = "random()" if postgres else "abs(random()) / 9223372036854775808.0"
    copied(schema.scores, "run", first, value_number=fresh)
    copied(schema.curves, "id", curve, run=f"run + {STUDY_RUNS} * copy")
    copied(schema.curve_points, "curve", curve)
    for name in ("runs", "curves") if postgres else ():
        connection.execute(text(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}"))
