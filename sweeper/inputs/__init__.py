"""Errors, values, and the readers of users' files."""
