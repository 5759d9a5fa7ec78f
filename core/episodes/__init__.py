"""Episodes: streams of observations, actions and state over time."""
