"""Debiasing techniques."""
