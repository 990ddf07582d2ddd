"""The SQLite database of run records."""
