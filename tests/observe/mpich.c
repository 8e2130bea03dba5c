/* Hooks into MPICH over UCX. The ucp_ functions here take the place of UCX's when the program is loaded.
 * Waits, reductions and copies show only in the static library, linked with --wrap for each WRAP and COMPLETES. */
#include "observe.h"
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define WRAP(result, name, ...) result __real_##name(__VA_ARGS__); result __wrap_##name(__VA_ARGS__)
#define MAX_PEERS 256

static ucp_ep_h endpoints[MAX_PEERS], last_endpoint;
static int blocking;

/* The upper half of a tag holds the communicator and the sender's rank in it, which is all that a receive knows. */
static void note_send(ucp_ep_h endpoint, size_t bytes, ucp_tag_t tag, int synchronous)
{
    int peer = 0;
    while (peer < MAX_PEERS && endpoints[peer] != endpoint)
        peer++;
    last_endpoint = endpoint;
    posted_send(peer, bytes, blocking, synchronous, tag >> 32);
}

#define SEND ucp_ep_h endpoint, const void *data, size_t count, ucp_tag_t tag, const ucp_request_param_t *options

/* UCX is given bytes, but for a type with gaps the count of that type. */
static size_t type_bytes;
#define BYTES (options->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE ? count * type_bytes : count)

void *ucp_tag_send_nbx(SEND)
{
    note_send(endpoint, BYTES, tag, 0);
    return REAL(ucp_tag_send_nbx)(endpoint, data, count, tag, options);
}

void *ucp_tag_send_sync_nbx(SEND)
{
    note_send(endpoint, BYTES, tag, 1);
    return REAL(ucp_tag_send_sync_nbx)(endpoint, data, count, tag, options);
}

void *ucp_tag_recv_nbx(ucp_worker_h worker, void *data, size_t count, ucp_tag_t tag, ucp_tag_t mask,
                       const ucp_request_param_t *options)
{
    posted_receive(-1, tag >> 32);
    return REAL(ucp_tag_recv_nbx)(worker, data, count, tag, mask, options);
}

/* Ranks outnumber the cores, and MPICH waits by spinning. */
unsigned ucp_worker_progress(ucp_worker_h worker)
{
    static int idle;
    unsigned events = REAL(ucp_worker_progress)(worker);
    if (!events && ++idle % 4 == 0)
        usleep(IDLE_MICROSECONDS);
    return events;
}

#ifdef STATIC
/* A call that returns when all that it posted is complete. Arguments after the type pass through as machine words. */
#define COMPLETES(name, is_blocking_send, copies) \
    WRAP(int, name, void *data, MPI_Aint count, MPI_Datatype type, long a, long b, long c, long d, long e, long f, \
         long g, long h, long i, long j) \
    { \
        long before = posts; \
        type_bytes = size_of(type); \
        copied_bytes += copies * count * type_bytes; \
        blocking = is_blocking_send; \
        int error = __real_##name(data, count, type, a, b, c, d, e, f, g, h, i, j); \
        blocking = 0; \
        waited(posts - before); \
        return error; \
    }

COMPLETES(MPIC_Send, 1, 0)
COMPLETES(MPIC_Ssend, 1, 0)
COMPLETES(MPIC_Recv, 0, 0)
COMPLETES(MPIC_Sendrecv, 0, 0)
COMPLETES(MPIC_Sendrecv_replace, 0, 1) /* packs the buffer before it is overwritten */

WRAP(int, MPIC_Wait, void *request, void *flag)
{
    waited(1);
    return __real_MPIC_Wait(request, flag);
}

WRAP(int, MPIC_Waitall, int count, void *requests, void *statuses, void *flag)
{
    waited(count);
    return __real_MPIC_Waitall(count, requests, statuses, flag);
}

WRAP(int, MPIR_Reduce_local, const void *in, void *inout, MPI_Aint count, MPI_Datatype type, MPI_Op op)
{
    reduced_bytes += count * size_of(type);
    return __real_MPIR_Reduce_local(in, inout, count, type, op);
}

WRAP(int, MPIR_Localcopy, const void *from, MPI_Aint count, MPI_Datatype type, void *to, MPI_Aint room, MPI_Datatype to_type)
{
    copied_bytes += count * size_of(type);
    return __real_MPIR_Localcopy(from, count, type, to, room, to_type);
}
#endif

/* Every rank sends a message to each, to learn which endpoint leads where. */
void install_hooks(void)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        last_endpoint = NULL;
        MPI_Sendrecv(NULL, 0, MPI_BYTE, to, 0, NULL, 0, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        endpoints[to] = last_endpoint;
    }
}

static void count_bytes(void *in, void *inout, int *count, MPI_Datatype *type)
{
    reduced_bytes += *count * size_of(*type);
}

/* A user's operation shows what a shared library reduces, but turns off the algorithms that need a built-in one. */
MPI_Op reduction(void)
{
    static MPI_Op op = MPI_BOR;
    if (op == MPI_BOR && getenv("OBSERVE_OPERATION"))
        MPI_Op_create(count_bytes, 1, &op);
    return op;
}

int set_variable(const char *name, int value)
{
    int index, count;
    MPI_T_cvar_handle handle;
    return !MPI_T_cvar_get_index(name, &index) && !MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) &&
           !MPI_T_cvar_write(handle, &value) && !MPI_T_cvar_handle_free(&handle);
}
