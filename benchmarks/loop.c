/* Small allreduces through the recorder and past it, in short turns, so that noise falls on both alike.
 *
 *     loop CALLS
 *
 * Prints the median nanoseconds of a call past it and through it, and the most memory in KiB.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { TURN = 2000 };
typedef int Allreduce(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

static int ascending(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);
    Allreduce *ways[] = {dlsym(dlopen(library.dli_fname, RTLD_NOW), "MPI_Allreduce"), MPI_Allreduce};
    int rank, turns = atoi(argv[1]) / TURN;
    double in = 1, out, *times[] = {calloc(turns, sizeof(double)), calloc(turns, sizeof(double))};
    for (int turn = 0; turn < turns; turn++)
        for (int way = 0; way < 2; way++) {
            double start = MPI_Wtime();
            for (int call = 0; call < TURN; call++) ways[way](&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            times[way][turn] = 1e9 * (MPI_Wtime() - start) / TURN;
        }
    for (int way = 0; way < 2; way++) qsort(times[way], turns, sizeof(double), ascending);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!rank) printf("loop: %f %f %ld\n", times[0][turns / 2], times[1][turns / 2], usage.ru_maxrss);
    return MPI_Finalize();
}
