"""One function for each command. The command line, the flows and the Python API are thin over these."""
