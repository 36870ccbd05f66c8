"""Sheets of rows for a person to check: choosing the rows, writing them, and reading answers."""
