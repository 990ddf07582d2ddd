"""The debiasing techniques, one module each."""
