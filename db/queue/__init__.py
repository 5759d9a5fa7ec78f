"""Submitting runs, their states, and the workers that hold them."""
