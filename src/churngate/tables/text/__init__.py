"""Text files: CSV and its relatives, and JSON Lines."""
