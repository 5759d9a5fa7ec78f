"""The few charts that no general kind of plot can draw. Each is a function of a `Scene`."""
