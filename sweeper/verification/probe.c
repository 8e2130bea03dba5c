/* Makes the collective calls of a script, and checks their results.
 *
 *     probe SCRIPT OUT
 *
 * The script has the number of communicators, each as a bit for each of its ranks, and then a line for each call: how
 * often to rehearse it, its communicator, and the fields of a Call of checks.py. Only a rehearsed call is watched.
 * Rank r writes to OUT.r "started", and then for each call a line: what the library's hooks noted, and "right" or
 * "wrong". An error of MPI's goes to OUT.error, after the call's index.
 */
#include "probe.h"
#include "buffers.h"

#define IS(name) (!strcmp(collective, name))
#define HAS(part) (!!strstr(collective, part))

FILE *notes;
MPI_Comm comm;
static int rank, ranks, root, in_place, uneven, call = -1;
static long bytes;
static char collective[32], datatype[32], ignored[32], error_path[FILENAME_MAX];

__attribute__((weak)) void entering(void) {}
__attribute__((weak)) void leaving(void) {}

/* It waits to be stopped: when ranks abort, Open MPI's launcher can lose their message, or hang. */
static void failed(MPI_Comm *where, int *code, ...)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(*code, text, &length);
    FILE *file = fopen(error_path, "a");
    fprintf(file, "%d %s\n", call, text);
    fclose(file);
    sleep(60);
    exit(1);
}

/* No rule reaches this barrier. */
static void wait_for_all(MPI_Comm all)
{
    MPI_Request barrier;
    entering();
    MPI_Ibarrier(all, &barrier);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    leaving();
}

/* The bytes of a rank's block. Uneven blocks come in threes, one empty, so that their mean stays `bytes`. */
static long block(int owner)
{
    if (IS("alltoallv"))
        return bytes * (uneven ? (owner + rank) % 3 : 1);
    return bytes * (uneven && owner < ranks / 3 * 3 ? (owner + 1) % 3 : 1);
}

/* The bytes before a block, in a buffer that has all. Displacements need not ascend, so uneven ones descend. */
static long before(int owner)
{
    long sum = 0;
    for (int other = 0; other < ranks; other++)
        if (uneven && !HAS("reduce") && owner < ranks ? other > owner : other < owner)
            sum += block(other);
    return sum;
}

typedef struct {
    void *start;
    int count, counts[MAX_RANKS], offsets[MAX_RANKS];
    MPI_Datatype type;
} Arguments;

/* What MPI ignores is given as if it counted, or as 0 and null. Where it is "differing", a third gives nonsense. */
static Arguments arguments(const Buffer *buffer, int counts_here)
{
    Arguments given = {.start = buffer->start, .count = elements(buffer, block(rank)), .type = buffer->type};
    for (int owner = 0; owner < ranks; owner++) {
        given.counts[owner] = elements(buffer, block(owner));
        given.offsets[owner] = buffer->width ? elements(buffer, before(owner)) : 0;
    }
    int turn = !strcmp(ignored, "differing") ? rank % 3 : !strcmp(ignored, "null") ? 0 : 1;
    if (counts_here || turn == 1)
        return given;
    return turn ? (Arguments){.count = 1, .type = MPI_SHORT} : (Arguments){.type = MPI_DATATYPE_NULL};
}

static void make(const Buffer *from, const Buffer *to)
{
    int at_root = rank == root, replacing = in_place && (at_root || !(IS("gather") || IS("reduce") || IS("scatter")));
    Arguments s = arguments(from, IS("scatter") ? at_root : !replacing);
    Arguments r = arguments(to, IS("scatter") ? !replacing : at_root || !(IS("gather") || IS("reduce")));
    Arguments all = arguments(to, 1);
    MPI_Op op = operation(to);
    if (replacing)
        (IS("scatter") ? &r : &s)->start = MPI_IN_PLACE;
#define CALL(name, ...) if (IS(name)) __VA_ARGS__
    CALL("allgather", MPI_Allgather(s.start, s.count, s.type, r.start, r.count, r.type, comm));
    CALL("allgatherv", MPI_Allgatherv(s.start, s.count, s.type, r.start, r.counts, r.offsets, r.type, comm));
    CALL("allreduce", MPI_Allreduce(s.start, r.start, all.count, all.type, op, comm));
    CALL("alltoall", MPI_Alltoall(s.start, s.count, s.type, r.start, r.count, r.type, comm));
    CALL("alltoallv", MPI_Alltoallv(s.start, s.counts, s.offsets, s.type, r.start, r.counts, r.offsets, r.type, comm));
    CALL("barrier", MPI_Barrier(comm));
    CALL("bcast", at_root ? MPI_Bcast(s.start, s.count, s.type, root, comm)
                          : MPI_Bcast(r.start, r.count, r.type, root, comm));
    CALL("exscan", MPI_Exscan(s.start, r.start, all.count, all.type, op, comm));
    CALL("gather", MPI_Gather(s.start, s.count, s.type, r.start, r.count, r.type, root, comm));
    CALL("reduce", MPI_Reduce(s.start, r.start, all.count, all.type, op, root, comm));
    CALL("reduce_scatter", MPI_Reduce_scatter(s.start, r.start, all.counts, all.type, op, comm));
    CALL("reduce_scatter_block", MPI_Reduce_scatter_block(s.start, r.start, all.count, all.type, op, comm));
    CALL("scan", MPI_Scan(s.start, r.start, all.count, all.type, op, comm));
    CALL("scatter", MPI_Scatter(s.start, s.count, s.type, r.start, r.count, r.type, root, comm));
}

/* MPI demands that all ranks of an allreduce get the same bits, however the sums round. */
static int is_the_same_everywhere(const byte *result)
{
    byte *other = allocate(bytes);
    MPI_Sendrecv(result, bytes, MPI_BYTE, (rank + 1) % ranks, 0, other, bytes, MPI_BYTE, (rank + ranks - 1) % ranks, 0,
                 comm, MPI_STATUS_IGNORE);
    int same = !memcmp(result, other, bytes);
    free(other);
    return same;
}

/* The first call on a communicator builds others, and some paths are taken only after several calls. */
static void rehearse(int times, long sent, long received, long whole)
{
    Buffer from = new_buffer(datatype, rank, SENDING, bytes, sent, whole);
    Buffer to = new_buffer(datatype, rank, RECEIVING, bytes, received, whole);
    entering();
    while (times--)
        make(&from, &to);
    leaving();
    wait_for_all(comm);
    free(from.memory);
    free(to.memory);
}

static int is_right(FILE *out, int rehearsals)
{
    int sends_all = HAS("scatter") || HAS("alltoall"), receives_all = HAS("gather") || HAS("alltoall");
    long sent = sends_all ? before(ranks) : block(rank), received = receives_all ? before(ranks) : block(rank);
    long most = sent > received ? sent : received, whole = (sends_all || receives_all ? ranks : 1) * 2 * bytes;
    if (rehearsals)
        rehearse(rehearsals, sent, most, whole);
    Buffer from = new_buffer(datatype, rank, SENDING, bytes, sent, whole);
    Buffer to = new_buffer(datatype, rank, RECEIVING, bytes, in_place ? most : received, whole);
    byte *data = allocate(sent), *result = allocate(most);
    for (int owner = 0; owner < (sends_all ? ranks : 1); owner++)
        fill(data + (sends_all ? before(owner) : 0), block(sends_all ? owner : rank), rank, owner);
    store(&from, 0, data, sent);
    if (in_place && !IS("scatter"))
        store(&to, HAS("gather") ? before(rank) : 0, data, sent);

    notes = rehearsals ? out : NULL;
    entering();
    make(&from, &to);
    leaving();
    notes = NULL;

    int right = take_all(&from, result) && !memcmp(result, data, sent);
    right &= take_all(&to, result);
    /* The ranks whose contributions make up this rank's one block. */
    int first = 0, last = IS("scan") ? rank : IS("exscan") ? rank - 1 : ranks - 1;
    if (IS("bcast") || IS("scatter"))
        first = last = root;
    int gets_nothing = IS("gather") || IS("reduce") ? rank != root
                       : IS("bcast") || (IS("scatter") && in_place) ? rank == root : last < 0;
    for (int owner = 0; owner < (receives_all ? ranks : 1) && !gets_nothing; owner++)
        right &= receives_all ? holds(result + before(owner), block(owner), owner, owner, sends_all ? rank : 0)
                              : holds(result, block(rank), first, last, sends_all ? rank : 0);
    if (IS("allreduce") && !strcmp(datatype, "floats"))
        right &= is_the_same_everywhere(result);
    free(data);
    free(result);
    return right;
}

int main(int argc, char **argv)
{
    char path[FILENAME_MAX];
    int world, commutative, count, rehearsals, at;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world);
    snprintf(path, sizeof path, "%s.%d", argv[2], rank);
    FILE *script = fopen(argv[1], "r"), *out = fopen(path, "w");
    if (!script || !out || world > MAX_RANKS || fscanf(script, "%d", &count) != 1)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Errhandler handler;
    snprintf(error_path, sizeof error_path, "%s.error", argv[2]);
    MPI_Comm_create_errhandler(failed, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);

    /* Made in one order whatever the script, so that messages carry the same tags in every run. */
    MPI_Comm comms[count];
    unsigned long long members;
    entering();
    for (at = 0; at < count && fscanf(script, "%llu", &members) == 1; at++)
        MPI_Comm_split(MPI_COMM_WORLD, members >> rank & 1 ? 0 : MPI_UNDEFINED, rank, &comms[at]);
    leaving();
    fputs("started\n", out);
    fflush(out);

    while (fscanf(script, "%d %d %31s %d %ld %31s %d %d %31s %d %d %*s", &rehearsals, &at, collective, &ranks, &bytes,
                  datatype, &commutative, &in_place, ignored, &root, &uneven) == 11) {
        call++;
        comm = comms[at];
        choose_operation(datatype, commutative);
        int absent = comm == MPI_COMM_NULL || MPI_Comm_rank(comm, &rank);
        fputs(absent || is_right(out, rehearsals) ? "right\n" : "wrong\n", out);
        fflush(out);
        wait_for_all(MPI_COMM_WORLD); /* So a rank that crashes does so in the call that the others are in. */
    }
    return MPI_Finalize();
}
