"""Figures, the HTML page and the summaries of a run."""
