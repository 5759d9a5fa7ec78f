"""A point mass in the unit square, with reflecting walls and a band that hides it."""
