"""The rules files of Open MPI's `coll/tuned`."""
