"""Commands and terminal output. The heavy libraries are imported late, inside each command."""
