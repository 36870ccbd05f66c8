"""Fits the stages that learn from train: weights, thresholds and bands."""
