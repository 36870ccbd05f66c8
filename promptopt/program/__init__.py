"""Prompt programs: their items, edits and rendering."""
