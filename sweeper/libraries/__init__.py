"""The selection table, and what each MPI library can make of one."""
