"""Benchmarks of general ability, which show what debiasing has cost."""
