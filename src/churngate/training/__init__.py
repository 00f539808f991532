"""Encode rows and fit estimators to them."""
