"""Safe loading, and the scorers that answer benchmarks' requests."""
