"""How a run that a script has begun learns its ending."""
