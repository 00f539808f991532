"""The stored model and its scoring: all that a serving process needs.

A copy of this package and of `errors.py` is logged with every model under another name, so imports here
are relative and reach nothing else in churngate.
"""
