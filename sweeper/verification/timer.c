/* Times collective calls on all ranks.
 *
 *     timer SECONDS [COLLECTIVE:SIZE | FILE]...
 *
 * Rank 0 prints "node" and the first rank of each rank's node, "unseen" for a FILE that some rank cannot read, and
 * "time" for each call until the SECONDS are used up. A time is the median over the iterations of the slowest rank's.
 * Only non-blocking collectives are used in between, as no rule reaches those.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(collective, name))
#define HAS(part) (!!strstr(collective, part))
#define WAIT(function, ...) \
    do { MPI_Request request; function(__VA_ARGS__, &request); MPI_Wait(&request, MPI_STATUS_IGNORE); } while (0)

/* MPICH takes its paths through shared memory from a communicator's fifth call. */
enum { WARM_UPS = 5, LEAST_ITERATIONS = 3, MOST_ITERATIONS = 200 };
static const double ENOUGH_SECONDS = 0.25;

static int rank, ranks, *counts, *offsets;
static char collective[32];

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes + 1);
    if (!memory) {
        fputs("error: out of memory\n", stderr);
        MPI_Abort(WORLD, 1);
    }
    return memset(memory, 0, bytes);
}

static void make(void *in, void *out, int count, MPI_Datatype type)
{
#define CALL(name, ...) if (IS(name)) __VA_ARGS__
    CALL("allgather", MPI_Allgather(in, count, type, out, count, type, WORLD));
    CALL("allgatherv", MPI_Allgatherv(in, count, type, out, counts, offsets, type, WORLD));
    CALL("allreduce", MPI_Allreduce(in, out, count, type, MPI_SUM, WORLD));
    CALL("alltoall", MPI_Alltoall(in, count, type, out, count, type, WORLD));
    CALL("alltoallv", MPI_Alltoallv(in, counts, offsets, type, out, counts, offsets, type, WORLD));
    CALL("barrier", MPI_Barrier(WORLD));
    CALL("bcast", MPI_Bcast(in, count, type, 0, WORLD));
    CALL("exscan", MPI_Exscan(in, out, count, type, MPI_SUM, WORLD));
    CALL("gather", MPI_Gather(in, count, type, out, count, type, 0, WORLD));
    CALL("reduce", MPI_Reduce(in, out, count, type, MPI_SUM, 0, WORLD));
    CALL("reduce_scatter", MPI_Reduce_scatter(in, out, counts, type, MPI_SUM, WORLD));
    CALL("reduce_scatter_block", MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, WORLD));
    CALL("scan", MPI_Scan(in, out, count, type, MPI_SUM, WORLD));
    CALL("scatter", MPI_Scatter(in, count, type, out, count, type, 0, WORLD));
}

static double greatest(double mine)
{
    double all;
    WAIT(MPI_Iallreduce, &mine, &all, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return all;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

/* Elements are doubles, as in a sweep, where the size allows it. */
static double median_seconds(long size, double seconds)
{
    int count = size % sizeof(double) ? size : size / sizeof(double), done = 0;
    MPI_Datatype type = size % sizeof(double) ? MPI_UINT8_T : MPI_DOUBLE;
    size_t bytes = size * (HAS("gather") || HAS("scatter") || HAS("alltoall") ? ranks : 1);
    void *in = allocate(bytes), *out = allocate(bytes);
    for (int owner = 0; owner < ranks; owner++)
        counts[owner] = count, offsets[owner] = bytes > size ? owner * count : 0;

    double times[MOST_ITERATIONS], begun = MPI_Wtime();
    for (int warm = 0; !warm || (warm < WARM_UPS && greatest(MPI_Wtime() - begun) < seconds); warm++)
        make(in, out, count, type);
    begun = MPI_Wtime();
    while (done < LEAST_ITERATIONS || (done < MOST_ITERATIONS && greatest(MPI_Wtime() - begun) < seconds)) {
        WAIT(MPI_Ibarrier, WORLD);
        double start = MPI_Wtime();
        make(in, out, count, type);
        times[done++] = MPI_Wtime() - start;
        WAIT(MPI_Ibarrier, WORLD); /* Or a rank that is done would send into the call of the others. */
    }
    WAIT(MPI_Iallreduce, MPI_IN_PLACE, times, done, MPI_DOUBLE, MPI_MAX, WORLD);
    free(in);
    free(out);
    qsort(times, done, sizeof *times, ascending);
    return times[done / 2];
}

static void print_nodes(void)
{
    MPI_Comm node;
    int first = rank;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    WAIT(MPI_Ibcast, &first, 1, MPI_INT, 0, node);
    WAIT(MPI_Igather, &first, 1, MPI_INT, counts, 1, MPI_INT, 0, WORLD);
    for (int owner = 0; !rank && owner < ranks; owner++)
        printf("collsweep node %d\n", counts[owner]);
}

int main(int argc, char **argv)
{
    long size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    counts = allocate(ranks * sizeof *counts), offsets = allocate(ranks * sizeof *offsets);
    print_nodes();
    double end = MPI_Wtime() + atof(argv[1]), left;
    for (int at = 2; at < argc; at++)
        if (sscanf(argv[at], "%31[a-z_]:%ld", collective, &size) != 2) {
            if (greatest(access(argv[at], R_OK) != 0) && !rank)
                printf("collsweep unseen %d\n", at - 2);
        } else if ((left = -greatest(MPI_Wtime() - end)) > 0) {
            double share = left / (argc - at) / 4; /* Most is kept for the later calls, which are larger. */
            double seconds = median_seconds(size, share < ENOUGH_SECONDS ? share : ENOUGH_SECONDS);
            if (!rank)
                printf("collsweep time %s %.9f\n", argv[at], seconds);
        }
    return MPI_Finalize();
}
