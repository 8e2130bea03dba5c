/* Hooks into Open MPI 4.1 or 5.0, at the table of point-to-point functions that its monitoring component replaces. */
#include "observe.h"
#include <stdint.h>
#include <unistd.h>

#define MESSAGE size_t count, MPI_Datatype type, int peer, int tag
#define SYNCHRONOUS 0
#define FIRST_LIBNBC_TAG (-33) /* Each of its collectives has the next lower one. */

/* Most packages of Open MPI lack its internal headers. These are the beginnings of its two tables. */
extern struct {
    void *set_up[OMPI_MAJOR_VERSION < 5 ? 6 : 7];
    int (*irecv_init)(void *, MESSAGE, MPI_Comm, MPI_Request *), (*irecv)(void *, MESSAGE, MPI_Comm, MPI_Request *);
    int (*recv)(void *, MESSAGE, MPI_Comm, MPI_Status *);
    int (*isend_init)(const void *, MESSAGE, int, MPI_Comm, MPI_Request *);
    int (*isend)(const void *, MESSAGE, int, MPI_Comm, MPI_Request *), (*send)(const void *, MESSAGE, int, MPI_Comm);
} mca_pml;
extern struct {
    void *tests[4];
    int (*wait)(MPI_Request *, MPI_Status *), (*wait_any)(size_t, MPI_Request *, int *, MPI_Status *);
    int (*wait_all)(size_t, MPI_Request *, MPI_Status *);
} ompi_request_functions;
int mca_base_var_find_by_name(const char *name, int *index);
int mca_base_var_get_value(int index, void *storage, void *source, void *file);

static typeof(mca_pml) pml;
static typeof(ompi_request_functions) requests;
static MPI_Op counting_op;

/* What the transport copies is not the algorithm's doing. */
#define TRANSPORT(call) ({ long before = copied_bytes; int error = call; copied_bytes = before; error; })

/* han's steps have communicators of their own. */
static int in_world(int peer, MPI_Comm comm)
{
    MPI_Group group, world;
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, (int[]) {peer}, world, &peer);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return peer;
}

static unsigned long key_of(int tag)
{
    return tag <= FIRST_LIBNBC_TAG ? -tag : 0;
}

static void note_send(MESSAGE, int mode, MPI_Comm comm, int blocking)
{
    posted_send(in_world(peer, comm), count * size_of(type), blocking, mode == SYNCHRONOUS, key_of(tag));
}

static void note_receive(int peer, int tag, MPI_Comm comm)
{
    posted_receive(peer == MPI_ANY_SOURCE ? -1 : in_world(peer, comm), key_of(tag));
}

static int on_send(const void *data, MESSAGE, int mode, MPI_Comm comm)
{
    note_send(count, type, peer, tag, mode, comm, 1);
    waited(1);
    return TRANSPORT(pml.send(data, count, type, peer, tag, mode, comm));
}

static int on_isend(const void *data, MESSAGE, int mode, MPI_Comm comm, MPI_Request *request)
{
    note_send(count, type, peer, tag, mode, comm, 0);
    return TRANSPORT(pml.isend(data, count, type, peer, tag, mode, comm, request));
}

static int on_isend_init(const void *data, MESSAGE, int mode, MPI_Comm comm, MPI_Request *request)
{
    note_send(count, type, peer, tag, mode, comm, 0);
    return TRANSPORT(pml.isend_init(data, count, type, peer, tag, mode, comm, request));
}

static int on_recv(void *data, MESSAGE, MPI_Comm comm, MPI_Status *status)
{
    note_receive(peer, tag, comm);
    waited(1);
    return TRANSPORT(pml.recv(data, count, type, peer, tag, comm, status));
}

static int on_irecv(void *data, MESSAGE, MPI_Comm comm, MPI_Request *request)
{
    note_receive(peer, tag, comm);
    return TRANSPORT(pml.irecv(data, count, type, peer, tag, comm, request));
}

static int on_irecv_init(void *data, MESSAGE, MPI_Comm comm, MPI_Request *request)
{
    note_receive(peer, tag, comm);
    return TRANSPORT(pml.irecv_init(data, count, type, peer, tag, comm, request));
}

static int active(size_t count, MPI_Request *list)
{
    int found = 0;
    while (count--)
        found += list[count] != MPI_REQUEST_NULL;
    return found;
}

static int on_wait(MPI_Request *request, MPI_Status *status)
{
    waited(active(1, request));
    return TRANSPORT(requests.wait(request, status));
}

static int on_wait_any(size_t count, MPI_Request *list, int *index, MPI_Status *status)
{
    waited(active(count, list) > 0);
    return TRANSPORT(requests.wait_any(count, list, index, status));
}

static int on_wait_all(size_t count, MPI_Request *list, MPI_Status *statuses)
{
    waited(active(count, list));
    return TRANSPORT(requests.wait_all(count, list, statuses));
}

static void on_reduce(void *in, void *inout, int *count, MPI_Datatype *type)
{
    reduced_bytes += *count * size_of(*type);
}

/* The next ones take the place of the library's functions when the program is loaded. */
int ompi_coll_libnbc_ibcast(void *data, int count, MPI_Datatype type, int root, MPI_Comm comm, void *request, void *module)
{
    started();
    return REAL(ompi_coll_libnbc_ibcast)(data, count, type, root, comm, request, module);
}

int ompi_coll_libnbc_ireduce(void *from, void *to, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm,
                             void *request, void *module)
{
    started();
    return REAL(ompi_coll_libnbc_ireduce)(from, to, count, type, op, root, comm, request, module);
}

int32_t opal_datatype_copy_content_same_ddt(MPI_Datatype type, int32_t count, char *to, char *from)
{
    copied_bytes += count * size_of(type);
    return REAL(opal_datatype_copy_content_same_ddt)(type, count, to, from);
}

int32_t ompi_datatype_sndrcv(const void *from, int32_t count, MPI_Datatype type, void *to, int32_t room, MPI_Datatype to_type)
{
    long total = copied_bytes + count * size_of(type);
    int32_t error = REAL(ompi_datatype_sndrcv)(from, count, type, to, room, to_type);
    copied_bytes = total;
    return error;
}

int32_t opal_convertor_pack(void *convertor, void *parts, uint32_t *count, size_t *bytes)
{
    int32_t done = REAL(opal_convertor_pack)(convertor, parts, count, bytes);
    copied_bytes += *bytes;
    return done;
}

/* Ranks outnumber the cores, and one that only yields keeps its core busy. */
int sched_yield(void)
{
    return usleep(IDLE_MICROSECONDS);
}

void install_hooks(void)
{
    pml = mca_pml;
    mca_pml.send = on_send;
    mca_pml.isend = on_isend;
    mca_pml.isend_init = on_isend_init;
    mca_pml.recv = on_recv;
    mca_pml.irecv = on_irecv;
    mca_pml.irecv_init = on_irecv_init;
    requests = ompi_request_functions;
    ompi_request_functions.wait = on_wait;
    ompi_request_functions.wait_any = on_wait_any;
    ompi_request_functions.wait_all = on_wait_all;
    MPI_Op_create(on_reduce, 1, &counting_op);
}

MPI_Op reduction(void)
{
    return counting_op;
}

/* MPI_T refuses to write some of the variables. */
int set_variable(const char *name, int value)
{
    int index, *storage;
    if (mca_base_var_find_by_name(name, &index) || mca_base_var_get_value(index, &storage, NULL, NULL))
        return 0;
    *storage = value;
    return 1;
}
