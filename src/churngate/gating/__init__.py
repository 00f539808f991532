"""The checks that decide whether a candidate may be released."""
