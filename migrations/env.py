"""Run by Alembic on the connection, and inside the transaction, that `db.migrate` opened."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
