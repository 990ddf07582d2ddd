"""A model's files: found, checked, loaded safely, and saved."""
