"""The groups that `Settings` is made of. Each is a section of `--help` and of the reference."""
