"""The science: datasets, models, metrics and budgets. No SQL and no user interface."""
