"""Finding runs, and reading their rows back."""
