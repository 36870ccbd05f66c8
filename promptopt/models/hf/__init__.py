"""Hugging Face weights: finding them, loading them and sharing a GPU."""
