"""Simulating cells: tasks, the cache and clusters."""
