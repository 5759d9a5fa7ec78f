"""Figures for papers: a table's cells, drawn with the dashboard's charts at a printed size."""
