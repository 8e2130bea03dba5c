/* A grid of ranks with two columns or more, and a known number of each call. Its argument is the number of columns. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks, columns = atoi(argv[1]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double *in = calloc(1 << 18, sizeof *in), *out = calloc(1 << 18, sizeof *out), sum = 0;
    for (int at = 0; at < 1 << 18; at++) in[at] = rank + at % 7;
    for (int step = 0; step < 3; step++) {
        /* Made anew each time, so that a handle comes back with another meaning. */
        for (int by_row = 0; by_row < 2; by_row++) {
            MPI_Comm comm;
            MPI_Comm_split(MPI_COMM_WORLD, by_row ? rank / columns : rank % columns, rank, &comm);
            MPI_Alltoall(in, 64, MPI_DOUBLE, out, 64, MPI_DOUBLE, comm);
            sum += out[64];
            if (!by_row) MPI_Allreduce(in, out, 1 << 17, MPI_DOUBLE, MPI_SUM, comm);
            sum += out[100];
            MPI_Comm_free(&comm);
        }
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        MPI_Bcast(in, 1 << 17, MPI_INT, step % ranks, MPI_COMM_WORLD);
    }
    MPI_Request request;
    MPI_Iallreduce(in, out, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank) printf("sum %.0f\n", sum + out[3]);
    return MPI_Finalize();
}
