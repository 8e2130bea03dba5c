/* Notes which of Open MPI's algorithms a call enters, and its messages. FUNCTIONS is a HOOK for each algorithm. */
#include "probe.h"

#define WORDS 12
#define SEND const void *data, size_t count, MPI_Datatype type, int peer, int tag, int mode, MPI_Comm on

/* Most packages of Open MPI lack its internal headers. This is the beginning of its table of point-to-point functions. */
extern struct {
    void *others[OMPI_MAJOR_VERSION < 5 ? 9 : 10];
    int (*isend_init)(SEND, MPI_Request *), (*isend)(SEND, MPI_Request *), (*send)(SEND);
} mca_pml;
static __typeof__(mca_pml) pml;

/* An algorithm takes the call's arguments, which end with the communicator, then a module, then its parameters. */
static void entered(const char *name, const long *words, int at)
{
    int ranks;
    if (!notes)
        return;
    MPI_Comm_size((MPI_Comm) words[at], &ranks);
    fprintf(notes, "%s,%d,%d", name, words[at] == (long) comm, ranks);
    for (at += 2; at < WORDS; at++)
        fprintf(notes, ",%d", (int) words[at]);
    fputc(' ', notes);
}

/* All arguments are integers or pointers, and pass through as machine words. */
#define HOOK(name, communicator) \
    int name(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l) \
    { \
        REAL(name); \
        entered(#name, (long[WORDS]){a, b, c, d, e, f, g, h, i, j, k, l}, communicator); \
        return real(a, b, c, d, e, f, g, h, i, j, k, l); \
    }

FUNCTIONS

/* The peer is noted by its rank in the call's communicator, whichever one the message is sent on. */
static void sent(size_t count, MPI_Datatype type, int peer, MPI_Comm on)
{
    MPI_Group from, to;
    int size, rank;
    if (!notes)
        return;
    MPI_Comm_group(on, &from);
    MPI_Comm_group(comm, &to);
    MPI_Group_translate_ranks(from, 1, &peer, to, &rank);
    MPI_Group_free(&from);
    MPI_Group_free(&to);
    MPI_Type_size(type, &size);
    fprintf(notes, "send,%d,%zu ", rank, count * size);
}

static int on_isend_init(SEND, MPI_Request *request)
{
    sent(count, type, peer, on);
    return pml.isend_init(data, count, type, peer, tag, mode, on, request);
}

static int on_isend(SEND, MPI_Request *request)
{
    sent(count, type, peer, on);
    return pml.isend(data, count, type, peer, tag, mode, on, request);
}

static int on_send(SEND)
{
    sent(count, type, peer, on);
    return pml.send(data, count, type, peer, tag, mode, on);
}

void entering(void)
{
    if (pml.send)
        return;
    pml = mca_pml;
    mca_pml.isend_init = on_isend_init, mca_pml.isend = on_isend, mca_pml.send = on_send;
}
