"""The record of what was served: when, to whom, by which version, and from which cells."""

from churngate.ledger.entries import CELL, COLUMNS, Layout, entries_of
from churngate.ledger.ledger import Ledger

__all__ = ["CELL", "COLUMNS", "Layout", "Ledger", "entries_of"]
