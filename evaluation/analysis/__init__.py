"""Statistics on run records: comparisons, verdicts, noise curves and studies. Nothing here reads the database."""
