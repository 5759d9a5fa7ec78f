"""Data frames in, charts out. Column names are fixed, since Vega reads `a.b` as a path."""
