"""The methods that stand beside a user's model, and the fitting that runs share."""
