"""Versions in Git."""
