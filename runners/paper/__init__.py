"""A paper file, and the tables, figures, queries and numbers that it names."""
