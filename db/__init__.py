"""The database: schema, run queue, stored results and artifacts."""
