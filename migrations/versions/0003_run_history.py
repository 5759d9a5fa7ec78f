"""A run keeps each attempt, its media and its edits; a rerun replaces only what it measures."""

import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# What the braces in 0003_views.sql stand for.
EXPRESSIONS = {
    "sqlite": {
        "now": "(julianday('now') - 2440587.5) * 86400.0",
        "utc": "datetime(CAST({0} AS integer), 'unixepoch')",
        "unsigned": "CASE WHEN {0} IS NOT NULL THEN printf('%u', {0}) END",
    },
    "postgresql": {
        "now": "extract(epoch FROM statement_timestamp())",
        "utc": "to_char(to_timestamp(floor({0})) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')",
        "unsigned": f"CAST(mod({{0}} + {2**64}, {2**64}) AS text)",
    },
}


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    _allow_unstated_channels()
    _add_columns()
    _add_tables()
    op.execute("UPDATE runs SET precedence = created_at WHERE status = 'succeeded'")
    op.execute("UPDATE runs SET archived_at = created_at WHERE archived")
    op.execute("UPDATE curves SET attempt = (SELECT attempts FROM runs WHERE id = curves.run)")
    _make_views(dialect)
    if dialect == "postgresql":
        second: Any = op.get_context().script.get_revision(down_revision).module  # type: ignore[union-attr]
        second._grant_alike("params", "attempts, abandoned_points, usage, step_files")
        second._grant_alike("params", "removed_tags, deleted_runs, saved_views")
        second._grant_alike("v_params", "v_artifacts, v_media, v_usage, standing_files")
        second._grant_alike("v_params", "v_attempts, v_abandoned_points, reruns, replaced_curves")


def _add_columns() -> None:
    for table, column in (
        ("runs", sa.Column("precedence", sa.Double)),
        (
            "runs",
            sa.Column("ending_unknown", sa.Boolean, nullable=False, server_default=sa.false()),
        ),
        ("runs", sa.Column("held_results", TEXT)),
        ("runs", sa.Column("archived_at", sa.Double)),
        ("runs", sa.Column("notes_at", sa.Double)),
        ("runs", sa.Column("name", TEXT)),
        ("runs", sa.Column("name_at", sa.Double)),
        ("runs", sa.Column("study_at", sa.Double)),
        ("runs", sa.Column("ignored", TEXT)),
        ("curve_points", sa.Column("logged_at", sa.Double)),
        ("tags", sa.Column("set_at", sa.Double)),
        ("budgets", sa.Column("set_at", sa.Double)),
        ("artifacts", sa.Column("set_at", sa.Double)),
        ("curves", sa.Column("attempt", sa.Integer, nullable=False, server_default="1")),
        ("curves", sa.Column("first_step", sa.BigInteger)),
        ("curves", sa.Column("settled", TEXT)),
        ("curves", sa.Column("outline", sa.LargeBinary)),
    ):
        op.add_column(table, column)
    some = sa.text("archived_at IS NOT NULL")
    op.create_index(
        "ix_runs_archived", "runs", ["archived_at"], sqlite_where=some, postgresql_where=some
    )


def _add_tables() -> None:
    def create(name: str, key: dict[str, Any], *columns: Any) -> None:
        key = {"run": ID, **key}
        op.create_table(
            name,
            *(sa.Column(k, kind, nullable=False, autoincrement=False) for k, kind in key.items()),
            *columns,
            sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"),
            sa.ForeignKeyConstraint(["run"], ["runs.id"], f"fk_{name}_run"),
        )

    times = ("started_at", "finished_at", "duration_s", "changed_at", "lease_expires_at")
    create(
        "attempts",
        {"number": sa.Integer, "session": TEXT},
        sa.Column("status", TEXT, nullable=False),
        sa.Column("worked", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Double) for name in times),
        sa.Column("git_dirty", sa.Boolean),
        *(sa.Column(name, TEXT) for name in ("git_commit", "host", "versions", "command")),
        *(sa.Column(name, TEXT) for name in ("error", "traceback")),
    )
    create(
        "abandoned_points",
        {"attempt": sa.Integer, "method": TEXT, "name": TEXT, "step": sa.BigInteger},
        sa.Column("value", sa.Double),
        sa.Column("nonfinite", TEXT),
        sa.Column("logged_at", sa.Double),
        sa.CheckConstraint(
            "(value IS NULL) <> (nonfinite IS NULL)", name=op.f("ck_abandoned_points_value_or_kind")
        ),
    )
    create(
        "usage",
        {"attempt": sa.Integer, "name": TEXT, "logged_at": sa.Double},
        sa.Column("value", sa.Double, nullable=False),
    )
    create(
        "step_files",
        dict.fromkeys(["kind", "method", "name"], TEXT)
        | {"step": sa.BigInteger, "attempt": sa.Integer, "position": sa.Integer},
        *(sa.Column(name, TEXT, nullable=False) for name in ("sha256", "media_type", "caption")),
        sa.Column("set_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["blobs.sha256"], "fk_step_files_sha256"),
    )
    for table in ("artifacts", "step_files"):
        op.create_index(f"ix_{table}_content", table, ["sha256"])
    create("removed_tags", {"name": TEXT}, sa.Column("removed_at", sa.Double, nullable=False))
    op.create_table(
        "deleted_runs",
        sa.Column("run_id", TEXT, nullable=False),
        sa.Column("deleted_at", sa.Double, nullable=False),
        sa.Column("deleted_by", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_deleted_runs"),
    )
    op.create_table(
        "saved_views",
        *(sa.Column(name, TEXT, nullable=False) for name in ("name", "address", "owner")),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_saved_views"),
    )


def _make_views(dialect: str) -> None:
    """PostgreSQL replaces a view in place, and so keeps its grants and users' views on it."""
    source = Path(__file__).with_name("0003_views.sql").read_text("utf-8")
    source = re.sub(r"{(\w+) ?(.*?)}", lambda m: EXPRESSIONS[dialect][m[1]].format(m[2]), source)
    for piece in source.split(";\n"):
        view = re.search(r"CREATE VIEW (\w+) (.*)", piece, re.S)
        if view is None or ("-- Only on" in piece and f"-- Only on {dialect}" not in piece):
            continue
        if dialect == "sqlite":
            op.execute(f"DROP VIEW IF EXISTS {view[1]}")
            op.execute(view[0])
        else:
            op.execute(f"CREATE OR REPLACE VIEW {view[1]} {view[2]}")


def _allow_unstated_channels() -> None:
    """A script's budget may leave its channels unstated, which is not the same as having none."""
    if op.get_bind().dialect.name == "postgresql":
        for column in ("reads", "supervision"):
            op.alter_column("budgets", column, nullable=True)
        return
    # SQLite cannot drop NOT NULL, and will not rename a table over one that views refer to.
    op.execute("CREATE TABLE budgets_before AS SELECT * FROM budgets")
    op.drop_table("budgets")
    op.create_table(
        "budgets",
        sa.Column("run", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("method", sa.Text, nullable=False),
        sa.Column("reads", sa.Text),
        sa.Column("supervision", sa.Text),
        sa.Column("oracle", sa.Boolean, nullable=False),
        sa.Column("enforced", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.BigInteger) for name in ("train_units", "updates", "parameters")),
        sa.PrimaryKeyConstraint("run", "method", name="pk_budgets"),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], "fk_budgets_run"),
        sqlite_with_rowid=False,
    )
    op.execute("INSERT INTO budgets SELECT * FROM budgets_before")
    op.drop_table("budgets_before")
