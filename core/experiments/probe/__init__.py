"""`probe`: what can a simple readout recover from a frozen representation?"""
