"""Builds dependency graphs from schedules. It never solves one."""
