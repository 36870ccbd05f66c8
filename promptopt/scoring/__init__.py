"""Scores, with their intervals, for the predictions of any kind of task."""
