"""What an experiment is: its config, context, budgets, records and claims."""
