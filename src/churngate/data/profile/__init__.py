"""What a version stores of the table that it was made from, for later rows to be compared with."""
