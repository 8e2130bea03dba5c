"""SimGrid 3.32's algorithms, under SimGrid's names.

The `ompi` selectors read Open MPI's tables, which equal those of SimGrid 3.32's smpi_openmpi_selector.cpp.
"""
