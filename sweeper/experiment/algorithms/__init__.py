"""What can stand in `algorithms`: the catalogue's names, users' functions and tables."""
