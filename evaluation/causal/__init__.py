"""Causal answers, explanations and causal strength."""
