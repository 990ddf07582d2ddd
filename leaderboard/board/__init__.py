"""Boards, which are read from the database: their queries, columns and ranks."""
