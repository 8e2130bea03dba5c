/* MPI's functions. Each has its PMPI name too, because that is what the Fortran bindings call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#include "recorder.h"

/* Set during a call, so that one which passes through both names, or through another tool, counts once. */
static __thread int inside __attribute__((tls_model("initial-exec")));

#define SPREAD(...) __VA_ARGS__
#define DEFINE(symbol, parameters, arguments, before, after)       \
    __attribute__((visibility("default"))) int symbol parameters { \
        static int(*next) parameters;                              \
        if (!next) next = dlsym(RTLD_NEXT, #symbol);               \
        if (inside) return next arguments;                         \
        inside = 1;                                                \
        SPREAD before;                                             \
        int status = next arguments;                               \
        if (status == MPI_SUCCESS) SPREAD after;                   \
        inside = 0;                                                \
        return status;                                             \
    }
#define BOTH(Name, ...) DEFINE(MPI_##Name, __VA_ARGS__) DEFINE(PMPI_##Name, __VA_ARGS__)

BOTH(Init, (int *argc, char ***argv), (argc, argv), (), (start_recording()))
BOTH(Init_thread, (int *argc, char ***argv, int asked, int *given), (argc, argv, asked, given), (), (start_recording()))
BOTH(Finalize, (void), (), (write_record()), ((void)0))

/* The call is spelt out twice, so that the compiler need not store the first. */
#define RECORDED(Name, text, parameters, arguments, ...)                                                     \
    BOTH(Name, parameters, arguments,                                                                        \
         (Call call; int64_t begun = 0;                                                                      \
          if (has_threads || !counted(&(Call){text, .comm = comm, __VA_ARGS__})) {                           \
              call = (Call){text, .comm = comm, __VA_ARGS__};                                                \
              begun = begin(&call);                                                                          \
          }),                                                                                                \
         (begun ? end(&call, begun) : (void)0))

/* The blocking form and the non-blocking one. */
#define COLLECTIVE(Name, name, suffix, parameters, arguments, ...)                                       \
    RECORDED(Name##suffix, #name, (SPREAD parameters), (SPREAD arguments), __VA_ARGS__)                  \
    RECORDED(I##name##suffix, "i" #name, (SPREAD parameters, MPI_Request *request), (SPREAD arguments, request), \
             __VA_ARGS__)

#define SEND const void *sbuf, COUNT scount, MPI_Datatype stype
#define RECV void *rbuf, COUNT rcount, MPI_Datatype rtype
#define SENDS const void *sbuf, const COUNT scounts[], const OFFSET sat[], MPI_Datatype stype
#define RECVS void *rbuf, const COUNT rcounts[], const OFFSET rat[], MPI_Datatype rtype
#define SENT .send = {scount, .type = stype}
#define RECEIVED .recv = {rcount, .type = rtype}
#define EACH_SENT .send = {.counts = scounts, .type = stype}, .count_bytes = sizeof(COUNT)
#define EACH_RECEIVED .recv = {.counts = rcounts, .type = rtype}, .count_bytes = sizeof(COUNT)
#define EVERY .form = EVERY_BLOCK, .in_place = sbuf == MPI_IN_PLACE
#define GATHERED .form = TO_ROOT, .root = root, .in_place = sbuf == MPI_IN_PLACE
#define SCATTERED .form = FROM_ROOT, .root = root, .in_place = rbuf == MPI_IN_PLACE
#define REDUCED .form = REDUCTION, .op = op

#define REDUCTION_OF_ALL(Name, name, suffix)                                                                      \
    COLLECTIVE(Name, name, suffix,                                                                                \
               (const void *sbuf, void *rbuf, COUNT scount, MPI_Datatype stype, MPI_Op op, MPI_Comm comm),        \
               (sbuf, rbuf, scount, stype, op, comm), REDUCED, SENT)
#define BLOCKS_OF_ALL(Name, name, suffix)                                                                         \
    COLLECTIVE(Name, name, suffix, (SEND, RECV, MPI_Comm comm), (sbuf, scount, stype, rbuf, rcount, rtype, comm), \
               EVERY, SENT, RECEIVED)
#define BLOCKS_OF_ROOT(Name, name, suffix, FORM)                                                                  \
    COLLECTIVE(Name, name, suffix, (SEND, RECV, int root, MPI_Comm comm),                                         \
               (sbuf, scount, stype, rbuf, rcount, rtype, root, comm), FORM, SENT, RECEIVED)

#define WITH_COUNTS(suffix)                                                                                       \
    REDUCTION_OF_ALL(Allreduce, allreduce, suffix)                                                                \
    REDUCTION_OF_ALL(Scan, scan, suffix)                                                                          \
    REDUCTION_OF_ALL(Exscan, exscan, suffix)                                                                      \
    REDUCTION_OF_ALL(Reduce_scatter_block, reduce_scatter_block, suffix)                                          \
    BLOCKS_OF_ALL(Allgather, allgather, suffix)                                                                   \
    BLOCKS_OF_ALL(Alltoall, alltoall, suffix)                                                                     \
    BLOCKS_OF_ROOT(Gather, gather, suffix, GATHERED)                                                              \
    BLOCKS_OF_ROOT(Scatter, scatter, suffix, SCATTERED)                                                           \
    COLLECTIVE(Bcast, bcast, suffix, (void *buffer, COUNT scount, MPI_Datatype stype, int root, MPI_Comm comm),   \
               (buffer, scount, stype, root, comm), .form = BUFFER, SENT)                                         \
    COLLECTIVE(Reduce, reduce, suffix,                                                                            \
               (const void *sbuf, void *rbuf, COUNT scount, MPI_Datatype stype, MPI_Op op, int root, MPI_Comm comm), \
               (sbuf, rbuf, scount, stype, op, root, comm), REDUCED, SENT)                                        \
    COLLECTIVE(Reduce_scatter, reduce_scatter, suffix,                                                            \
               (const void *sbuf, void *rbuf, const COUNT scounts[], MPI_Datatype stype, MPI_Op op, MPI_Comm comm), \
               (sbuf, rbuf, scounts, stype, op, comm), REDUCED, EACH_SENT)                                        \
    COLLECTIVE(Allgatherv, allgatherv, suffix, (SEND, RECVS, MPI_Comm comm),                                      \
               (sbuf, scount, stype, rbuf, rcounts, rat, rtype, comm), EVERY, SENT, EACH_RECEIVED)                \
    COLLECTIVE(Gatherv, gatherv, suffix, (SEND, RECVS, int root, MPI_Comm comm),                                  \
               (sbuf, scount, stype, rbuf, rcounts, rat, rtype, root, comm), GATHERED, SENT, EACH_RECEIVED)       \
    COLLECTIVE(Scatterv, scatterv, suffix, (SENDS, RECV, int root, MPI_Comm comm),                                \
               (sbuf, scounts, sat, stype, rbuf, rcount, rtype, root, comm), SCATTERED, EACH_SENT, RECEIVED)      \
    COLLECTIVE(Alltoallv, alltoallv, suffix, (SENDS, RECVS, MPI_Comm comm),                                       \
               (sbuf, scounts, sat, stype, rbuf, rcounts, rat, rtype, comm), EVERY, .send = {.type = stype},      \
               EACH_RECEIVED)                                                                                     \
    COLLECTIVE(Alltoallw, alltoallw, suffix,                                                                      \
               (const void *sbuf, const COUNT scounts[], const OFFSET sat[], const MPI_Datatype stypes[], void *rbuf, \
                const COUNT rcounts[], const OFFSET rat[], const MPI_Datatype rtypes[], MPI_Comm comm),           \
               (sbuf, scounts, sat, stypes, rbuf, rcounts, rat, rtypes, comm), .form = MANY_TYPES,                \
               .recv = {.counts = rcounts, .types = rtypes}, .count_bytes = sizeof(COUNT))

COLLECTIVE(Barrier, barrier, , (MPI_Comm comm), (comm), .form = NO_DATA)

#define COUNT int
#define OFFSET int
WITH_COUNTS()

#if MPI_VERSION >= 4
#undef COUNT
#undef OFFSET
#define COUNT MPI_Count
#define OFFSET MPI_Aint
WITH_COUNTS(_c)
#endif
