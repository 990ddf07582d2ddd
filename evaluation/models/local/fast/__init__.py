"""Optimisations of the local backend. Each is used only after it has given the same numbers as the plain model."""
