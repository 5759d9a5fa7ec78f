"""`intervention` on one step, whose logged actions are confounded."""
