"""churngate."""
