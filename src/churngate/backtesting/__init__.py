"""A replayed history: its periods, what each strategy gave the user, and what to conclude."""
