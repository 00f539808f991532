"""From a raw table to typed rows, labels and a choice of features."""
