"""Fit a map from a model's scores to probabilities."""
