/* Makes the collective calls of a script, and writes down what the MPI library does inside each.
 *
 *     observe               prints the library's version and its variables that force an algorithm
 *     observe SCRIPT OUT    runs the script; rank r writes a line per call to OUT.r
 *
 * A script holds the commands
 *     set VARIABLE VALUE
 *     comm RANKS WORLD_RANK...
 *     call COLLECTIVE COUNT ELEMENT_BYTES ROOT IN_PLACE COUNTS COUNT...
 */
#include "observe.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 256

long posts, reduced_bytes, copied_bytes;
int world_rank_of[MAX_RANKS];
static FILE *script, *out;
static MPI_Comm comm = MPI_COMM_NULL;
static int inside_call, world_rank, ranks;

void posted_send(int world_peer, long bytes, int blocking, int synchronous, unsigned long key)
{
    posts++;
    if (inside_call)
        fprintf(out, "%c%d:%ld/%lx ", "isIS"[blocking + 2 * synchronous], world_peer, bytes, key);
}

void posted_receive(int world_peer, unsigned long key)
{
    posts++;
    if (inside_call)
        fprintf(out, "r%d/%lx ", world_peer, key);
}

void waited(int requests)
{
    while (inside_call && requests-- > 0)
        fputs("w ", out);
}

void started(void)
{
    if (inside_call)
        fputs("@ ", out);
}

size_t size_of(MPI_Datatype type)
{
    MPI_Count size;
    MPI_Type_size_x(type, &size);
    return size;
}

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "observe: %s\n", what);
        exit(1);
    }
}

static int number(void)
{
    int value;
    require(fscanf(script, "%d", &value) == 1, "the script lacks a number");
    return value;
}

static void word(char *text)
{
    require(fscanf(script, "%99s", text) == 1, "the script lacks a name");
}

static void set(void)
{
    char name[100];
    word(name);
    require(set_variable(name, number()), name);
}

static void new_communicator(void)
{
    int key = -1;
    ranks = number();
    require(ranks <= MAX_RANKS, "too many ranks");
    for (int i = 0; i < ranks; i++)
        if ((world_rank_of[i] = number()) == world_rank)
            key = i;
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    MPI_Comm_split(MPI_COMM_WORLD, key < 0 ? MPI_UNDEFINED : 0, key, &comm);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}

/* Returns the total. */
static long lay_out(const int *counts, int *offsets)
{
    long total = 0;
    for (int i = 0; i < ranks; total += counts[i++])
        offsets[i] = total;
    return total;
}

/* The buffers are kept between calls, because fresh pages cost more than the calls do. */
static char *buffer(int which, size_t bytes)
{
    static char *buffers[2];
    static size_t sizes[2];
    if (bytes >= sizes[which]) {
        free(buffers[which]);
        require((buffers[which] = calloc(sizes[which] = 2 * bytes + 1, 1)) != NULL, "out of memory");
    }
    return buffers[which];
}

#define CALL(collective, call) if (!strcmp(name, collective)) return call

static int collective(const char *name, int n, int element, int root, int in_place, const int *counts, int pairs)
{
    int rank, mine[MAX_RANKS], theirs[MAX_RANKS], my_offsets[MAX_RANKS], their_offsets[MAX_RANKS];
    MPI_Comm_rank(comm, &rank);
    for (int i = 0; i < ranks; i++) {
        mine[i] = counts[pairs ? rank * ranks + i : i];
        theirs[i] = counts[pairs ? i * ranks + rank : i];
    }
    const void *from = buffer(0, lay_out(mine, my_offsets) * element);
    void *to = buffer(1, lay_out(theirs, their_offsets) * element);
    MPI_Datatype type = element == 1 ? MPI_UINT8_T : element == 2 ? MPI_UINT16_T : element == 4 ? MPI_UINT32_T : MPI_UINT64_T;
    MPI_Op op = reduction();
    if (in_place)
        from = MPI_IN_PLACE;
    CALL("allgather", MPI_Allgather(from, n, type, to, n, type, comm));
    CALL("allgatherv", MPI_Allgatherv(from, mine[rank], type, to, mine, my_offsets, type, comm));
    CALL("allreduce", MPI_Allreduce(from, to, n, type, op, comm));
    CALL("alltoall", MPI_Alltoall(from, n, type, to, n, type, comm));
    CALL("alltoallv", MPI_Alltoallv(from, mine, my_offsets, type, to, theirs, their_offsets, type, comm));
    CALL("barrier", MPI_Barrier(comm));
    CALL("bcast", MPI_Bcast(to, n, type, root, comm));
    CALL("exscan", MPI_Exscan(from, to, n, type, op, comm));
    CALL("gather", MPI_Gather(from, n, type, to, n, type, root, comm));
    CALL("gatherv", MPI_Gatherv(from, mine[rank], type, to, mine, my_offsets, type, root, comm));
    CALL("reduce", MPI_Reduce(from, to, n, type, op, root, comm));
    CALL("reduce_scatter", MPI_Reduce_scatter(from, to, mine, type, op, comm));
    CALL("reduce_scatter_block", MPI_Reduce_scatter_block(from, to, n, type, op, comm));
    CALL("scan", MPI_Scan(from, to, n, type, op, comm));
    CALL("scatter", MPI_Scatter(from, n, type, to, n, type, root, comm));
    CALL("scatterv", MPI_Scatterv(from, mine, my_offsets, type, to, mine[rank], type, root, comm));
    require(0, name);
    return 1;
}

static void call(void)
{
    static int counts[MAX_RANKS * MAX_RANKS];
    char name[100];
    word(name);
    int count = number(), element = number(), root = number(), in_place = number(), given = number();
    require(given <= MAX_RANKS * MAX_RANKS, "too many counts");
    for (int i = 0; i < given || i < ranks; i++)
        counts[i] = given ? number() : count;
    if (comm != MPI_COMM_NULL) {
        reduced_bytes = copied_bytes = 0;
        inside_call = 1;
        int refused = collective(name, count, element, root, in_place, counts, given > ranks);
        inside_call = 0;
        fprintf(out, "%s+%ld =%ld", refused ? "refused " : "", reduced_bytes, copied_bytes);
    }
    fputc('\n', out);
    fflush(out);
}

/* A line per variable: its name, then its values by name (Open MPI) or its description (MPICH). */
static void describe_library(void)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING + 4096];
    int length, variables;
    MPI_Get_library_version(text, &length);
    printf("%.*s\n", (int) strcspn(text, ",\n"), text);
    MPI_T_cvar_get_num(&variables);
    for (int index = 0; index < variables; index++) {
        char name[200];
        int name_length = sizeof name, text_length = sizeof text, unused, items = 0, value;
        MPI_Datatype type;
        MPI_T_enum values = MPI_T_ENUM_NULL;
        if (MPI_T_cvar_get_info(index, name, &name_length, &unused, &type, &values, text, &text_length, &unused, &unused))
            continue;
        if (!strstr(name, "_algorithm") && !strstr(name, "_INTRA_ALGORITHM"))
            continue;
        printf("%s", name);
        if (values == MPI_T_ENUM_NULL)
            printf("\t%s", text);
        else
            MPI_T_enum_get_info(values, &items, name, (name_length = sizeof name, &name_length));
        for (int item = 0; item < items; item++) {
            MPI_T_enum_get_item(values, item, &value, name, (name_length = sizeof name, &name_length));
            printf("\t%d=%s", value, name);
        }
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    char text[4096];
    int provided;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (argc < 3) {
        describe_library();
        return MPI_Finalize();
    }
    snprintf(text, sizeof text, "%s.%d", argv[2], world_rank);
    require((script = fopen(argv[1], "r")) && (out = fopen(text, "w")), "cannot open the script or the output");
    install_hooks();
    while (fscanf(script, "%99s", text) == 1)
        (!strcmp(text, "set") ? set : !strcmp(text, "comm") ? new_communicator : call)();
    MPI_T_finalize(); /* or Open MPI's monitoring never writes its counts */
    return MPI_Finalize();
}
