"""The loop and its proposers."""
