"""From result rows to tables and comparisons. No SQL here; `db.selection` reads the rows."""
