"""Papers: the tables, figures, queries and numbers of a paper file, or of a study's report."""
