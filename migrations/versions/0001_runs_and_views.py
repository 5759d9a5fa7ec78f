"""Runs, their records, datasets, and the seven public views."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INT, BIG, REAL, BOOL, BYTES = sa.Integer, sa.BigInteger, sa.Double, sa.Boolean, sa.LargeBinary


def upgrade() -> None:
    _create_tables()
    postgres = op.get_bind().dialect.name == "postgresql"
    for name, query in _views(postgres).items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _table(
    name: str,
    key: dict[str, Any],
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
    *,
    links: dict[str, str] | None = None,
    more: tuple[Any, ...] = (),
    rowid: bool = True,
) -> None:
    optional = optional or {}
    if "nonfinite" in optional:
        check = "(value IS NULL) <> (nonfinite IS NULL)"
        more += (sa.CheckConstraint(check, name=f"ck_{name}_value_or_kind"),)
    op.create_table(
        name,
        *(sa.Column(c, kind, nullable=False, autoincrement=c == "id") for c, kind in key.items()),
        *(sa.Column(c, kind, nullable=False) for c, kind in required.items()),
        *(sa.Column(c, kind) for c, kind in optional.items()),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"),
        *(sa.ForeignKeyConstraint([c], [to], f"fk_{name}_{c}") for c, to in (links or {}).items()),
        *more,
        sqlite_with_rowid=rowid,
    )


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), TEXT)


def _create_tables() -> None:
    run, of_run, of_blob = {"run": ID}, {"run": "runs.id"}, {"sha256": "blobs.sha256"}
    measured = {"value": REAL, "nonfinite": TEXT}
    states = "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled', 'lost')"

    _table("studies", {"name": TEXT}, {"owner": TEXT, "created_at": REAL})
    _table(
        "runs",
        {"id": ID},
        _texts("run_id study experiment config config_hash requires owner status")
        | {
            "synthetic": BOOL,
            "archived": BOOL,
            "attempts": INT,
            "losses": INT,
            "priority": INT,
            "created_at": REAL,
        },
        {"seed": BIG, "upstream": ID, "threads": INT, "git_dirty": BOOL}
        | dict.fromkeys(["lease_expires_at", "progress", "started_at", "finished_at"], REAL)
        | {"duration_s": REAL, "peak_memory_mb": REAL}
        | {"needs": TEXT, "time_limit_s": REAL, "memory_limit_mb": REAL, "worker_id": TEXT}
        | _texts("dataset dataset_fingerprint host device git_commit versions error traceback"),
        links={"study": "studies.name", "upstream": "runs.id"},
        more=(
            sa.UniqueConstraint("run_id", name="uq_runs_run_id"),
            sa.CheckConstraint(states, name="ck_runs_status"),
        ),
    )
    op.create_index("ix_runs_queue", "runs", ["status", sa.text("priority DESC"), "id"])
    op.create_index("ix_runs_identity", "runs", ["config_hash", "seed", "study"])
    op.create_index("ix_runs_study", "runs", ["study", "id"])
    op.create_index("ix_runs_upstream", "runs", ["upstream", "status"])
    _table(
        "workers",
        {"worker_id": TEXT},
        _texts("host owner device")
        | {"pid": INT, "jobs": INT, "draining": BOOL, "alive_until": REAL},
    )

    values = {"value_text": TEXT, "value_number": REAL}
    _table("params", run | {"name": TEXT}, {}, values, links=of_run, rowid=False)
    _table(
        "budgets",
        run | {"method": TEXT},
        {"reads": TEXT, "supervision": TEXT, "oracle": BOOL, "enforced": BOOL},
        {"train_units": BIG, "updates": BIG, "parameters": BIG},
        links=of_run,
        rowid=False,
    )
    key = run | _texts("method metric split condition axis") | {"level": REAL}
    about = {"n": BIG} | _texts("population denominator better")
    _table("results", key, about, measured, links=of_run, rowid=False)
    _table("unit_results", key | {"unit": TEXT}, about, measured, links=of_run, rowid=False)

    _table("curves", {"id": ID}, run | _texts("method name"), links=of_run)
    op.create_index("ix_curves_identity", "curves", ["run", "method", "name"], unique=True)
    of_curve = {"curve": "curves.id"}
    _table("curve_points", {"curve": ID, "step": BIG}, {}, measured, links=of_curve, rowid=False)
    _table("logs", run | {"attempt": INT, "position": BIG}, {"text": TEXT}, links=of_run)

    _table("blobs", {"sha256": TEXT}, {"size_bytes": BIG})
    _table("blob_chunks", {"sha256": TEXT, "position": INT}, {"data": BYTES}, links=of_blob)
    _table("artifacts", run | {"name": TEXT}, {"sha256": TEXT}, links=of_run | of_blob)
    _table("saved_states", run | {"position": INT}, {"data": BYTES}, links=of_run)
    _table("queries", {"name": TEXT}, _texts("sql owner") | {"created_at": REAL})
    _table(
        "datasets",
        {"id": ID},
        _texts("name fingerprint sha256 shape owner") | {"synthetic": BOOL, "created_at": REAL},
        links=of_blob,
    )


# A run is superseded once the same study, config and seed has succeeded again. NULL seeds never
# compare equal, so runs without one supersede nothing.
SUPERSEDED = """EXISTS (
    SELECT 1 FROM runs later
    WHERE later.config_hash = r.config_hash AND later.seed = r.seed AND later.study = r.study
      AND later.status = 'succeeded' AND NOT later.archived
      AND (later.created_at, later.id) > (r.created_at, r.id))"""

RESULTS = f"""
SELECT r.run_id, r.study, r.experiment, r.config_hash, r.dataset, r.synthetic, r.seed,
       x.method, x.metric, x.split, x.condition, x.axis,
       CASE WHEN x.axis <> '' THEN x.level END AS level,
       x.value, x.nonfinite, x.n, x.population, x.denominator,
       coalesce(b.oracle, FALSE) AS oracle, x.better{{unit}}
FROM {{table}} x
JOIN runs r ON r.id = x.run
LEFT JOIN budgets b ON b.run = x.run AND b.method = x.method
WHERE r.status = 'succeeded' AND NOT r.archived AND NOT {SUPERSEDED}"""

GROUP = """study, experiment, config_hash, dataset, synthetic, method, metric, split, condition,
       axis, level, population, denominator, oracle"""

# Seeds that were tried and have no result. A failed run without a seed counts once.
FAILED = """(
    SELECT count(DISTINCT f.seed) + count(*) - count(f.seed) FROM runs f
    WHERE f.config_hash = s.config_hash AND f.study = s.study
      AND f.status IN ('failed', 'lost') AND NOT f.archived
      AND NOT EXISTS (
          SELECT 1 FROM runs ok
          WHERE ok.config_hash = f.config_hash AND ok.seed = f.seed AND ok.study = f.study
            AND ok.status = 'succeeded' AND NOT ok.archived))"""


def _seed_summary(postgres: bool) -> str:
    if postgres:
        # Through numeric: with doubles, the square of one huge value fails the whole query.
        exact = "CAST(CAST(value AS text) AS numeric)"
        source = "v_results"
        mean = f"CAST(round(avg({exact}), 322) AS double precision)"
        std = f"CAST(least(round(stddev_samp({exact}), 322), 1.797e308) AS double precision)"
    else:
        # SQLite has no stddev. Sums of values moved into [0, 1] neither cancel nor overflow.
        source = f"""(
    SELECT *, coalesce((value - min(value) OVER w)
                       / (max(value) OVER w - min(value) OVER w), 0.0) AS z
    FROM v_results WINDOW w AS (PARTITION BY {GROUP}))"""
        mean = "CASE WHEN min(value) = max(value) THEN min(value) ELSE avg(value) END"
        variance = "(sum(z * z) - sum(z) * sum(z) / count(*)) / (count(*) - 1)"
        std = f"(max(value) - min(value)) * sqrt({variance})"
    return f"""
SELECT {GROUP},
       count(*) AS n_seeds,
       {FAILED} AS n_failed,
       count(nonfinite) AS n_nonfinite,
       CASE WHEN count(nonfinite) = 0 THEN {mean} END AS mean,
       CASE WHEN count(nonfinite) = 0 AND count(*) > 1 THEN {std} END AS std,
       CASE WHEN count(*) FILTER (WHERE nonfinite = '-inf') = 0 THEN min(value) END AS min,
       CASE WHEN count(*) FILTER (WHERE nonfinite = 'inf') = 0 THEN max(value) END AS max,
       min(better) AS better
FROM {source} s
GROUP BY {GROUP}"""


def _views(postgres: bool) -> dict[str, str]:
    def utc(column: str) -> str:
        if postgres:
            moment = f"to_timestamp(floor(r.{column})) AT TIME ZONE 'UTC'"
            return f"to_char({moment}, 'YYYY-MM-DD HH24:MI:SS') AS {column}"
        return f"datetime(CAST(r.{column} AS integer), 'unixepoch') AS {column}"

    return {
        "v_runs": f"""
SELECT r.run_id, r.study, r.experiment, r.status, r.seed, r.config_hash, r.dataset, r.synthetic,
       r.archived, {SUPERSEDED} AS superseded, r.owner, r.host, r.git_commit, r.git_dirty,
       r.attempts, {utc("created_at")}, r.duration_s, r.error,
       r.dataset_fingerprint, u.run_id AS upstream_run_id, r.device, r.threads, r.peak_memory_mb,
       r.priority
FROM runs r LEFT JOIN runs u ON u.id = r.upstream""",
        "v_params": """
SELECT r.run_id, p.name, p.value_text, p.value_number
FROM params p JOIN runs r ON r.id = p.run""",
        "v_budgets": """
SELECT r.run_id, b.method, b.reads, b.supervision, b.oracle, b.enforced,
       b.train_units, b.updates, b.parameters
FROM budgets b JOIN runs r ON r.id = b.run""",
        "v_results": RESULTS.format(table="results", unit=""),
        "v_unit_results": RESULTS.format(table="unit_results", unit=", x.unit"),
        "v_seed_summary": _seed_summary(postgres),
        "v_curves": """
SELECT r.run_id, c.method, c.name, p.step, p.value, p.nonfinite
FROM curve_points p JOIN curves c ON c.id = p.curve JOIN runs r ON r.id = c.run""",
    }
