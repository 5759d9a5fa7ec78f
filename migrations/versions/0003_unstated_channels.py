"""A script's budget may leave its channels unstated, which is not the same as having none."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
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
