"""The kind of task that links a mention to a term of a dictionary."""
