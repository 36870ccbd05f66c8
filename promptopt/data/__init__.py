"""Reads and writes the files that hold texts and their labels."""
