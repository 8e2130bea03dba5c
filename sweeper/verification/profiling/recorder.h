/* The library that `collsweep profile` preloads. It sends no message, so a rank that lacks it cannot hang the job. */
#include <mpi.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* How a collective's arguments give its size and its datatypes. */
typedef enum {
    NO_DATA,
    BUFFER,      /* `send` is the one buffer */
    REDUCTION,   /* the same, with an operation */
    EVERY_BLOCK, /* each rank sends and receives blocks */
    TO_ROOT,
    FROM_ROOT,
    MANY_TYPES, /* `recv` has a count and a datatype for each rank */
} Form;

/* A count, or one for each rank. MPI may ignore all of it, and then it can be anything. */
typedef struct {
    int64_t count;
    const void *counts;
    MPI_Datatype type;
    const MPI_Datatype *types;
} Block;

typedef struct {
    const char *name; /* Each collective has one such text, so its address tells them apart. */
    Form form;
    int count_bytes, in_place, root;
    MPI_Comm comm;
    MPI_Op op;
    Block send, recv;
} Call;

typedef struct {
    int64_t size, element_bytes;
    uint64_t signature; /* Of its datatype. Ranks that agree on that have the same. */
    int commutative, uniform;
    int lasting; /* Whether equal arguments will always mean the same. Handles that can be freed are used again. */
} Meaning;

/* `rank` and `ranks` are of the call's communicator. */
Meaning meaning_of(const Call *call, int rank, int ranks);

static inline uint64_t mixed(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

/* One collective on one set of ranks. Communicators with the same members share it. */
typedef struct {
    uint64_t key, members, calls;
    const char *name;
    int ranks, is_inter, exact_sizes;
} Series;

/* Its calls of one size. */
typedef struct {
    uint64_t key, digest; /* The digest is of each call's datatype and its place in the series. */
    Series *series;
    int64_t size_class, calls, nanoseconds, element_bytes;
    double bytes;
    int commutative, uniform;
    int to_skip, skipped; /* calls that are not timed */
} Kind;

/* What a call's arguments meant when they were last seen. */
typedef struct {
    Call call;
    Kind *kind;
    uint64_t signature;
    int64_t size;
    unsigned freed;
} Memo;

enum { MEMOS = 256 };
extern Memo memos[MEMOS];
extern unsigned freed; /* communicators, whose handles may now mean others */
extern int recording, has_threads;

void start_recording(void);
void write_record(void);
/* `begin` gives the time, or 0 if the call is counted already and needs no `end`. */
int64_t begin(const Call *call);
void end(const Call *call, int64_t begun);

/* The rest is the way of the shortest calls, so it is compiled into each wrapper. */
#define INLINE static inline __attribute__((always_inline))

INLINE Memo *memo_of(const Call *call) {
    uint64_t place = (uintptr_t)call->name + (uintptr_t)call->comm + 977 * (call->send.count + call->recv.count);
    return &memos[(place + call->root) * 0x9E3779B97F4A7C15u >> 56];
}

INLINE int remembers(const Memo *memo, const Call *call) {
    const Call *seen = &memo->call;
    return seen->name == call->name && seen->comm == call->comm && seen->op == call->op && seen->root == call->root &&
           seen->in_place == call->in_place && seen->send.count == call->send.count &&
           seen->send.type == call->send.type && seen->recv.count == call->recv.count &&
           seen->recv.type == call->recv.type && memo->freed == __atomic_load_n(&freed, __ATOMIC_RELAXED);
}

INLINE void tally(const Memo *memo) {
    Kind *kind = memo->kind;
    kind->calls++;
    kind->bytes += memo->size;
    kind->digest += memo->signature * ++kind->series->calls;
}

/* Counts the call, if it need not be timed. */
INLINE int counted(const Call *call) {
    const Memo *memo = memo_of(call);
    if (!remembers(memo, call) || memo->kind->skipped == memo->kind->to_skip) return 0;
    memo->kind->skipped++;
    tally(memo);
    return 1;
}

#pragma GCC visibility pop
