"""Benchmarks of reasoning about cause and effect."""
