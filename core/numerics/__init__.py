"""Arrays, closed-form fits and the training loop."""
