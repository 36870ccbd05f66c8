"""The kind of task whose answer has several fields."""
