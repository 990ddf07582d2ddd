"""BBQ, and its versions for other languages."""
