"""Files and SQL in, files out."""
