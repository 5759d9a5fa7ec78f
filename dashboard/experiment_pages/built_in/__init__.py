"""The pages of the experiments in our own small worlds, each drawn for its world."""
