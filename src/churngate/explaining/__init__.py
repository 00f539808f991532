"""Say what a model relies on, and why two versions decide differently."""
