"""Faked nodes are nodes to the library."""

from pathlib import Path

import pytest

from sweeper.libraries.launching import Nodes
from tests.sweeper.verification.releases import installation, on, run_on_nodes

# Prints, for each rank, the first rank of its node.
PROGRAM = """#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, first, size, all[64];
    MPI_Comm node;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, node);
    MPI_Gather(&first, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int at = 0; !rank && at < size; at++)
        printf("%d ", all[at]);
    return MPI_Finalize();
}
"""


def test_ranks_are_numbered_by_node_or_dealt_in_turn():
    assert Nodes((3, 1, 2)).of_ranks == [0, 0, 0, 1, 2, 2]
    assert Nodes((3, 1, 2), cyclic=True).of_ranks == [0, 1, 2, 0, 2, 0]


@on("openmpi", "openmpi-5.0", "mpich", "mpich-5.0")
@pytest.mark.usefixtures("workdir")
def test_the_library_sees_the_nodes(library):
    Path("nodes.c").write_text(PROGRAM)
    installation(library).build([Path("nodes.c")], Path("app"))
    assert run_on_nodes(library, (1, 2, 2), ["./app"]).split() == list("01133")
    assert run_on_nodes(library, (3, 2), ["./app"], cyclic=True).split() == list("01010")
