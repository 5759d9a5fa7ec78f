"""Tracked runs, tags and notes, and what it takes to search many runs quickly."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    postgres = op.get_bind().dialect.name == "postgresql"
    _change_tables()
    _change_views(postgres)
    _fill_scores()
    op.execute("""
UPDATE studies SET n_runs = (SELECT count(*) FROM runs WHERE study = studies.name),
    last_run = (SELECT coalesce(max(id), 0) FROM runs WHERE study = studies.name)""")
    if postgres:
        # Checking it for each point took as long as all the rest of storing one.
        op.drop_constraint("fk_curve_points_curve", "curve_points")
        _grant_alike("params", "tags, scores")
        _grant_alike("v_params", "v_tags, v_curve_summary")


def _change_tables() -> None:
    for column in (
        sa.Column("tracked", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("summary", TEXT, nullable=False, server_default="{}"),
        sa.Column("notes", TEXT),
        sa.Column("command", TEXT),
        sa.Column("changed_at", sa.Double),
    ):
        op.add_column("runs", column)
    for name in ("n_runs", "last_run"):
        op.add_column("studies", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    for table, value in (
        ("tags", sa.Column("value", TEXT, nullable=False)),
        ("scores", sa.Column("value_number", sa.Double)),
    ):
        op.create_table(
            table,
            sa.Column("run", ID, nullable=False, autoincrement=False),
            sa.Column("name", TEXT, nullable=False),
            value,
            sa.PrimaryKeyConstraint("run", "name", name=f"pk_{table}"),
            sa.ForeignKeyConstraint(["run"], ["runs.id"], f"fk_{table}_run"),
            sqlite_with_rowid=False,
        )
    op.create_index("ix_tags_name", "tags", ["name", "run"])
    for table in ("params", "scores"):
        op.create_index(f"ix_{table}_value", table, ["name", "value_number", "run"])
    for name in ("status", "owner", "experiment"):
        op.create_index(f"ix_runs_{name}", "runs", [name, "id"])
    op.create_index("ix_runs_progress", "runs", ["study", "status", "archived"])
    # Each covers every term of the lookups that it is for, or SQLite may prefer a vaguer index.
    op.create_index("ix_runs_config", "runs", ["study", "config_hash", "status"])
    op.drop_index("ix_runs_identity", "runs")
    op.create_index("ix_runs_identity", "runs", ["config_hash", "seed", "study", "status"])


def _change_views(postgres: bool) -> None:
    """Each released view keeps its text but for these changes, and on PostgreSQL its grants."""
    now = (
        "extract(epoch FROM statement_timestamp())"
        if postgres
        else "(julianday('now') - 2440587.5) * 86400.0"
    )
    first: Any = op.get_context().script.get_revision(down_revision).module  # type: ignore[union-attr]
    released = first._views(postgres)
    if not postgres:
        released["v_seed_summary"] = _sqlite_seed_summary(first.GROUP, first.FAILED)

    # No worker need be running to notice that a script has died, so the views judge its lease.
    def silent(run: str) -> str:
        return f"({run}.tracked AND {run}.status = 'running' AND {run}.lease_expires_at < {now})"

    unknown_n = {" x.n,": " nullif(x.n, -1) AS n,"}
    changes = {
        "v_runs": {
            "r.status, r.seed": f"CASE WHEN {silent('r')} THEN 'lost' ELSE r.status END AS status, "
            "r.seed",
            "r.priority": "r.priority, r.tracked, r.notes",
        },
        "v_results": unknown_n,
        "v_unit_results": unknown_n,
        "v_seed_summary": {
            "f.status IN ('failed', 'lost')": f"(f.status IN ('failed', 'lost') OR {silent('f')})"
        },
    }
    for name, edits in changes.items():
        query = released[name]
        for old, new in edits.items():
            assert query.count(old) == 1
            query = query.replace(old, new)
        if not postgres:
            op.execute(f"DROP VIEW {name}")
        op.execute(f"CREATE {'OR REPLACE ' * postgres}VIEW {name} AS {query}")

    op.execute("""
CREATE VIEW v_tags AS SELECT r.run_id, t.name, t.value FROM tags t JOIN runs r ON r.id = t.run""")
    of_curve = "FROM curve_points p WHERE p.curve = c.id"

    def extreme(kind: str, infinity: str) -> str:
        finite = f"count(*) FILTER (WHERE nonfinite = '{infinity}') = 0"
        return f"(SELECT CASE WHEN {finite} THEN {kind}(value) END {of_curve}) AS {kind}"

    op.execute(f"""
CREATE VIEW v_curve_summary AS
SELECT r.run_id, c.method, c.name,
       (SELECT count(*) {of_curve}) AS n_points,
       (SELECT count(nonfinite) {of_curve}) AS n_nonfinite,
       (SELECT max(step) {of_curve}) AS last_step,
       (SELECT value {of_curve} ORDER BY step DESC LIMIT 1) AS last,
       (SELECT nonfinite {of_curve} ORDER BY step DESC LIMIT 1) AS last_nonfinite,
       {extreme("min", "-inf")},
       {extreme("max", "inf")}
FROM curves c JOIN runs r ON r.id = c.run""")


def _sqlite_seed_summary(group: str, failed: str) -> str:
    """As released, but without a window, through which no filter reached the runs' indexes."""
    same = " AND ".join(f"y.{name} IS s.{name}" for name in re.findall(r"\w+", group))
    # Sums of values moved into [0, 1] neither cancel nor overflow.
    share = "((y.value - s.low) / (s.high - s.low))"
    variance = f"(sum({share} * {share}) - sum({share}) * sum({share}) / s.n) / (s.n - 1)"
    return f"""
SELECT {group}, n AS n_seeds, {failed} AS n_failed, odd AS n_nonfinite,
       CASE WHEN odd = 0 THEN mean END AS mean,
       CASE WHEN odd > 0 OR n = 1 THEN NULL WHEN high = low THEN 0.0
            ELSE (high - low) * (SELECT sqrt({variance}) FROM v_results y WHERE {same}) END AS std,
       CASE WHEN below = 0 THEN low END AS min, CASE WHEN above = 0 THEN high END AS max, better
FROM (
    SELECT {group}, count(*) AS n, count(nonfinite) AS odd, min(better) AS better,
           min(value) AS low, max(value) AS high,
           CASE WHEN min(value) = max(value) THEN min(value) ELSE avg(value) END AS mean,
           count(*) FILTER (WHERE nonfinite = '-inf') AS below,
           count(*) FILTER (WHERE nonfinite = 'inf') AS above
    FROM v_results GROUP BY {group}) s"""


def _name(*parts: str) -> str:
    return ":".join(
        json.dumps(part, ensure_ascii=False) if re.search('[:()"]', part) else part
        for part in parts
    )


def _scores(run: int) -> Iterator[tuple[str, float]]:
    def ask(query: str, key: int) -> Any:
        return op.get_bind().execute(sa.text(query), {"key": key}).all()

    def number(value: float | None, nonfinite: str) -> float:
        return float(nonfinite) if value is None else value

    columns = "metric, method, split, condition, value, nonfinite"
    for row in ask(f"SELECT {columns} FROM results WHERE run = :key AND axis = ''", run):
        shown = 4 if row.condition else 3 if row.split != "test" else 2 if row.method else 1
        yield _name(*row[:shown]), number(*row[4:])
    for curve, *parts in ask("SELECT id, name, method FROM curves WHERE run = :key", run):
        points = "SELECT value, nonfinite FROM curve_points WHERE curve = :key ORDER BY step"
        values = list(itertools.starmap(number, ask(points, curve)))
        ordered = [value for value in values if not math.isnan(value)] or [math.nan]
        for kind, value in (("last", values[-1]), ("min", min(ordered)), ("max", max(ordered))):
            yield f"{kind}({_name(*parts[: 2 if parts[1] else 1])})", value


def _fill_scores() -> None:
    connection = op.get_bind()
    for run in connection.scalars(sa.text("SELECT id FROM runs WHERE attempts > 0")).all():
        if found := dict(_scores(run)):
            connection.execute(
                sa.text("UPDATE runs SET summary = :summary WHERE id = :run"),
                {"run": run, "summary": json.dumps(found)},
            )
            connection.execute(
                sa.text("INSERT INTO scores VALUES (:run, :name, :value)"),
                [
                    {"run": run, "name": name, "value": None if math.isnan(value) else value}
                    for name, value in found.items()
                ],
            )


def _grant_alike(model: str, new: str) -> None:
    """Whoever may use `model` may use the new ones, or the upgrade would lock out the lab."""
    granted = sa.text("""
SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END,
       privilege_type
FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
WHERE oid = CAST(:model AS regclass)""")
    for role, right in op.get_bind().execute(granted, {"model": model}).all():
        op.get_bind().exec_driver_sql(f"GRANT {right} ON {new} TO {role}".replace("%", "%%"))
