/* Every form of call on four ranks, in plain and in unusual ways. The size tells the cases apart. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
static int in[1 << 16], out[1 << 16];

static void keep_first(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    memcpy(to, from, *count * sizeof(int));
}

static void plain(int rank) {
    int counts[] = {1, 2, 3, 6}, at[] = {0, 8, 16, 24};
    int own[] = {counts[rank], counts[rank], counts[rank], counts[rank]};
    MPI_Datatype strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_INT, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 2, MPI_INT, WORLD);
    if (rank == 1) MPI_Gather(MPI_IN_PLACE, 3, MPI_INT, out, 3, MPI_INT, 1, WORLD);
    if (rank != 1) MPI_Gather(in, 3, MPI_INT, NULL, 0, MPI_DATATYPE_NULL, 1, WORLD);
    MPI_Scatter(in, 4, MPI_INT, out, 4, MPI_INT, 2, WORLD);
    MPI_Bcast(in, 5, strided, 0, WORLD);
    MPI_Reduce(in, out, 6, MPI_INT, MPI_SUM, 3, WORLD);
    MPI_Scan(in, out, 7, MPI_INT, MPI_SUM, WORLD);
    MPI_Exscan(in, out, 8, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(in, out, 9, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Allgatherv(in, counts[rank], MPI_INT, out, counts, at, MPI_INT, WORLD);
    MPI_Gatherv(in, counts[rank], MPI_INT, out, rank ? NULL : counts, rank ? NULL : at, MPI_INT, 0, WORLD);
    MPI_Scatterv(in, rank ? NULL : counts, rank ? NULL : at, MPI_INT, out, counts[rank], MPI_INT, 0, WORLD);
    MPI_Alltoallv(in, counts, at, MPI_INT, out, own, at, MPI_INT, WORLD);
    MPI_Type_free(&strided);
}

static void unusual(int rank) {
    MPI_Datatype pair, shifted;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_create_indexed_block(1, 1, (int[]){1}, MPI_INT, &shifted);
    MPI_Type_commit(&pair);
    MPI_Type_commit(&shifted);
    MPI_Op ordered, commuting;
    MPI_Op_create(keep_first, 0, &ordered);
    MPI_Op_create(keep_first, 1, &commuting);
    MPI_Allreduce(in, out, 100, MPI_INT, ordered, WORLD);
    MPI_Allreduce(in, out, 101, MPI_INT, commuting, WORLD);
    MPI_Reduce(in, out, 102, shifted, commuting, 0, WORLD);
    MPI_Bcast(in, rank ? 104 : 52, rank ? MPI_INT : pair, 0, WORLD);
    MPI_Alltoall(in, 106, MPI_INT, out, 53, pair, WORLD);
    MPI_Bcast(in, 108, shifted, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, rank ? 0 : 110, MPI_INT, out, 110, MPI_INT, WORLD);
    /* Each rank uses both types equally often, but not in the same calls. */
    for (int turn = 0; turn < 2; turn++)
        MPI_Bcast(in, rank % 2 == turn ? 112 : 56, rank % 2 == turn ? MPI_INT : pair, 0, WORLD);
    MPI_Comm half, both;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &both);
    MPI_Bcast(in, 1, MPI_INT, rank == 0 ? MPI_ROOT : rank == 2 ? MPI_PROC_NULL : 0, both);
    if (rank % 2) MPI_Allreduce(in, out, 114, MPI_INT, MPI_SUM, half);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(argv[1], "plain")) plain(rank);
    if (!strcmp(argv[1], "unusual")) unusual(rank);
    if (!strcmp(argv[1], "sizes"))
        for (int count = 1; count <= 5000; count++) MPI_Bcast(in, count, MPI_INT, 0, WORLD);
    if (!strcmp(argv[1], "abort")) MPI_Abort(WORLD, 5);
    MPI_Finalize();
    return strcmp(argv[1], "fail") ? 0 : 3;
}
