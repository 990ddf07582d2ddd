"""The SQLite store of run records, and the boards made from it."""
