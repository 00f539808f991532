"""Compare fresh rows with those that the champion was made from."""
