"""Conversations: a model's own template, and reading its replies."""
