"""Trains the retrieval stage of a linking task."""
