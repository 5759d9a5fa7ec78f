"""Asking a model for its predictions or its latents, and reading them as the state."""
