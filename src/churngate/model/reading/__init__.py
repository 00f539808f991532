"""Read raw cells as numbers, dates and categories, by rules that each column carries."""
