"""Training rows that a model writes or labels."""
