"""The benchmarks. Each turns items into requests and item scores into metrics, and touches no model."""
