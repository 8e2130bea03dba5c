"""From timings to a selection table."""
