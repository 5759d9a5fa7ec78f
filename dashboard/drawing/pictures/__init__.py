"""The charts that belong to one built-in experiment."""
