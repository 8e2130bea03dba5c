"""Running the installed MPI library under a tuning file, to see whether it obeys."""
