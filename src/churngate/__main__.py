"""`python -m churngate`."""

from churngate.cli.main import console

console()
