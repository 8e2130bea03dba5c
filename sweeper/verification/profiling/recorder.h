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

typedef struct Kind Kind;
typedef struct {
    Kind *kind;    /* NULL until it is known */
    int64_t start; /* in nanoseconds; 0 if the call is not timed */
    int weight;    /* the calls that its time stands for */
    uint64_t signature;
    int64_t size;
} Begun;

extern int recording;
void start_recording(void);
void write_record(void);
Begun begin(const Call *call);
void end(const Call *call, Begun begun);

#pragma GCC visibility pop
