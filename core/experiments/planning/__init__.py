"""`planning`: a planner chooses actions with the model, and the environment takes them."""
