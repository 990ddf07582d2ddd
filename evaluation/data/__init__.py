"""Where each dataset comes from, and how it is read."""
