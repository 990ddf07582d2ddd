"""Benchmarks that measure stereotypes in a model's answers to questions."""
