"""Signs that a table, or a model made from it, may be wrong. Start at `detectors.py`."""
