"""Which rows train a model and which rows judge it."""
