"""Recording the collective calls of an unmodified program."""
