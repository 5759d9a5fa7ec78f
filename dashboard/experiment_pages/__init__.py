"""The one page of every experiment, the page of a unit, and what they share with others."""
