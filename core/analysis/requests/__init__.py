"""What a table or a plot is asked to be."""
