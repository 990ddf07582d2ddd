"""Benchmarks that measure stereotypes in a model's likelihoods or embeddings."""
