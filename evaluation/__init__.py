"""Models, benchmarks, debiasing and statistics. Users import from the `fairwhy` package instead."""
