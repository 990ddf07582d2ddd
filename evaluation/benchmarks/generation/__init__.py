"""Benchmarks of open-ended replies and continuations."""
