"""Results as text, tables, figures and HTML."""
