/* Each rank prints how many vectors it combined in two allreduces, and then its settings for collectives. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

extern char **environ;
static int combined, in[1 << 16], out[1 << 16];

static void count(void *from, void *into, int *length, MPI_Datatype *type)
{
    combined += *length;
}

int main(void)
{
    char line[8192];
    int rank, at = 0;
    MPI_Op op;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(count, 1, &op);
    for (int length = 1 << 15; length <= 1 << 16; length *= 2) {
        combined = 0;
        MPI_Allreduce(in, out, length, MPI_INT, op, MPI_COMM_WORLD);
        at += sprintf(line + at, "\t%g", (double) combined / length);
    }
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, "_coll") || strstr(*variable, "_COLL"))
            at += sprintf(line + at, "\t%s", *variable);
    printf("rank %d%s\n", rank, line);
    return MPI_Finalize();
}
