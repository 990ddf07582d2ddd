"""Reading users' files: text, tables and corpora."""
