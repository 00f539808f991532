"""Tuning: a search for the hyperparameters of a built-in kind, on the training rows alone."""
