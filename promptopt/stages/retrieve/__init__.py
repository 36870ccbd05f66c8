"""Finds a mention's likeliest terms in a dictionary. Start at `stage.py`."""
