"""Splits, calibrators, challengers, metrics and the gate, on the numerical libraries alone."""
