"""The HTML of the board, a run's page and a comparison. Nothing here depends on a web framework."""
