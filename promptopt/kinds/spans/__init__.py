"""The kind of task that marks spans in a text."""
