"""Turn probabilities into actions: by a threshold, as a list, or in bands."""
