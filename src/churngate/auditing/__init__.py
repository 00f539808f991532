"""What was served, beside what happened: the ledger joined to outcomes, and each version against the one before."""
