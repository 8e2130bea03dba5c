"""MPICH's selection trees."""
