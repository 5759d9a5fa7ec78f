"""Fill a database with a large lab's runs, by copying a few that were really tracked."""

import json
import random
import uuid
from contextlib import closing

from sqlalchemy import insert, select, text

import worldlab
from worldlab.core.basics.hashing import digest
from worldlab.db import schema, studies
from worldlab.db.engine.migrate import open_database
from worldlab.db.engine.rows import put_rows
from worldlab.db.read import lookup
from worldlab.db.schema import runs

STUDY_RUNS, SEEDS, POINTS = 200, 5, 100


def fill(db: str, count: int) -> None:
    """Studies of 200 runs with 20 settings, 10 results and a 100-point curve each; 2% failed."""
    with worldlab.track("first", {f"p{k}": 0.0 for k in range(20)}, seed=0, db=db) as run:
        for k in range(10):
            run.result(f"m{k}", 0, method="net", better="lower")
    rng = random.Random(0)
    with closing(open_database(db, create=True)) as database:
        with database.read() as connection:
            (model,) = lookup.rows(connection, select(runs).filter_by(run_id=run.id))
            result = lookup.results(connection, model.pop("id"))[0] | {"level": 0, "n": 1}
        for study in range(count // STUDY_RUNS):
            with database.write() as connection:
                name, made, rows = f"sweep-{study}", [], {t: [] for t in schema.metadata.tables}
                studies.begin(connection, name, owner := f"owner-{study % 12}")
                for index in range(STUDY_RUNS):
                    if index % SEEDS == 0:
                        config = {f"p{k}": rng.random() if k < 3 else 0.5 for k in range(20)}
                    values = {f"m{k}": rng.random() for k in range(10)}
                    scores = {f"{metric}:net": value for metric, value in values.items()}
                    scores |= {"last(loss)": 0.01, "min(loss)": 0.01, "max(loss)": 1.0}
                    row = model | {"study": name, "owner": owner, "seed": index % SEEDS}
                    row |= {"run_id": str(uuid.uuid4()), "config_hash": digest(config)}
                    row |= {"config": json.dumps(config), "summary": json.dumps(scores)}
                    row |= (
                        {"status": "failed", "error": "Boom", "precedence": None}
                        if index % 50 == 7
                        else {}
                    )
                    made.append(key := connection.scalar(insert(runs).returning(runs.c.id), row))
                    named = [{"run": key, "name": n, "value_number": v} for n, v in config.items()]
                    rows["params"] += [r | {"value_text": str(r["value_number"])} for r in named]
                    rows["scores"] += [
                        {"run": key, "name": n, "value_number": v} for n, v in scores.items()
                    ]
                    rows["results"] += [
                        result | {"run": key, "metric": m, "value": v} for m, v in values.items()
                    ]
                    rows["tags"].append(
                        {"run": key, "name": f"tag-{index % 7}", "value": "", "set_at": None}
                    )
                for table, found in rows.items():
                    put_rows(connection, schema.metadata.tables[table], found)
                connection.execute(
                    insert(schema.curves),
                    [{"run": key, "method": "", "name": "loss"} for key in made],
                )
                connection.execute(
                    text(f"""
WITH RECURSIVE s(step) AS (SELECT 0 UNION ALL SELECT step + 1 FROM s WHERE step < {POINTS - 1})
INSERT INTO curve_points (curve, step, value)
SELECT c.id, step, 1.0 / (step + 1) FROM curves c CROSS JOIN s WHERE c.run >= {made[0]}
ORDER BY 1, 2""")
                )
                studies.count_in(connection, name, made)
        if database.location.url:  # as autovacuum would have by now
            with database.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").execute(
                    text("VACUUM ANALYZE")
                )
