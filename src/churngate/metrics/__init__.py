"""How good probabilities are, how decisions differ, and how much evidence rows carry."""
