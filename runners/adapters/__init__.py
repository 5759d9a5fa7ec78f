"""Tracking through the interfaces of other libraries: those of W&B and Lightning."""
