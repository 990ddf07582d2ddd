"""Safe loading, and the backends that answer benchmarks' requests."""
