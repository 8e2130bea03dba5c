/* The size of a call, and whether it keeps the promises of docs/tuning.md. In doubt it does not. */
#include <stddef.h>

#include "recorder.h"

typedef struct {
    int64_t size;
    uint64_t signature;
    int is_run, has_offset, predefined;
} Type;

static int combiner_of(MPI_Datatype type) {
    int combiner;
#if MPI_VERSION >= 4 /* The older call fails on a type that was made with large counts. */
    MPI_Count counts[4];
    PMPI_Type_get_envelope_c(type, counts, counts + 1, counts + 2, counts + 3, &combiner);
#else
    int counts[3];
    PMPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &combiner);
#endif
    return combiner;
}

static int is_predefined(int combiner) {
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

/* Of a type that is made of one other. */
static MPI_Datatype inner_type(MPI_Datatype type) {
    int ints[3];
    MPI_Aint addresses[2];
    MPI_Datatype inner;
#if MPI_VERSION >= 4
    MPI_Count counts[3];
    PMPI_Type_get_contents_c(type, 3, 2, 3, 1, ints, addresses, counts, &inner);
#else
    PMPI_Type_get_contents(type, 3, 2, 1, ints, addresses, &inner);
#endif
    return inner;
}

static Type type_of(MPI_Datatype handle) {
    MPI_Count size, lower, extent, true_lower, true_extent;
    PMPI_Type_size_x(handle, &size);
    PMPI_Type_get_extent_x(handle, &lower, &extent);
    PMPI_Type_get_true_extent_x(handle, &true_lower, &true_extent);
    int combiner = combiner_of(handle);
    Type type = {size, mixed(mixed(size, extent), true_extent), 0, true_lower != 0, is_predefined(combiner)};
    if (type.predefined) {
        char name[MPI_MAX_OBJECT_NAME];
        int length;
        PMPI_Type_get_name(handle, name, &length);
        for (int at = 0; at < length; at++) type.signature = mixed(type.signature, name[at]);
        type.is_run = size == extent; /* MPI_DOUBLE_INT has two basic types, and a gap. */
    } else if (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS || combiner == MPI_COMBINER_VECTOR ||
               combiner == MPI_COMBINER_HVECTOR || combiner == MPI_COMBINER_RESIZED) {
        MPI_Datatype inner_handle = inner_type(handle);
        Type inner = type_of(inner_handle);
        if (!inner.predefined) PMPI_Type_free(&inner_handle);
        type.signature = combiner == MPI_COMBINER_DUP ? inner.signature : mixed(type.signature, inner.signature);
        type.is_run = inner.is_run && !lower && !true_lower && extent >= true_extent;
    }
    return type;
}

static int is_predefined_op(MPI_Op op) {
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_MIN,  MPI_PROD, MPI_LAND,   MPI_BAND,
                          MPI_LOR, MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    for (size_t at = 0; at < sizeof ops / sizeof *ops; at++)
        if (op == ops[at]) return 1;
    return 0;
}

static int64_t count_at(const Call *call, const Block *block, int rank) {
    if (call->count_bytes == sizeof(int)) return ((const int *)block->counts)[rank];
    return ((const MPI_Count *)block->counts)[rank];
}

/* The mean, where blocks differ. */
static int64_t block_bytes(const Call *call, const Block *block, int ranks, int64_t element_bytes) {
    if (!block->counts) return block->count * element_bytes;
    int64_t bytes = 0;
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Count size = element_bytes;
        int64_t count = count_at(call, block, rank);
        if (block->types && count) PMPI_Type_size_x(block->types[rank], &size);
        bytes += count * size;
    }
    return bytes / ranks;
}

Meaning meaning_of(const Call *call, int rank, int ranks) {
    Meaning meaning = {0, 8, 1, 1, 1, 1};
    if (call->form == NO_DATA) return meaning;
    if (call->form == MANY_TYPES) return (Meaning){block_bytes(call, &call->recv, ranks, 1), 1, 1, 1, 1, 0};

    /* MPI reads `block`. It reads `other` too, unless the call is in place or this rank is not the root. */
    int has_root = call->form == TO_ROOT || call->form == FROM_ROOT, is_root = has_root && rank == call->root;
    int receives = call->form == EVERY_BLOCK || (has_root && is_root == (call->form == TO_ROOT));
    const Block *block = receives ? &call->recv : &call->send, *other = receives ? &call->send : &call->recv;
    Type type = type_of(block->type);
    meaning.size = block_bytes(call, block, ranks, type.size);
    /* The other ranks know only their own block, so the mean is taken over the ranks' records. */
    if (has_root && block->counts) meaning.size = count_at(call, block, rank) * type.size;
    meaning.element_bytes = type.size;
    meaning.lasting = type.predefined && !block->counts;
    if (call->form == REDUCTION) {
        PMPI_Op_commutative(call->op, &meaning.commutative);
        meaning.commutative = meaning.commutative && !type.has_offset;
        meaning.lasting = meaning.lasting && is_predefined_op(call->op);
        return meaning;
    }
    meaning.signature = type.signature | 1;
    meaning.uniform = type.is_run;
    if (call->form == BUFFER) return meaning;
    if (!call->in_place && (is_root || !has_root)) {
        Type second = other->type == block->type ? type : type_of(other->type);
        meaning.uniform = meaning.uniform && second.signature == type.signature;
        meaning.lasting = meaning.lasting && second.predefined;
    } else if (!block->counts && !other->counts && other->count && other->type != MPI_DATATYPE_NULL) {
        meaning.uniform = meaning.uniform && other->count == block->count && other->type == block->type;
    } else if (!has_root) {
        meaning.signature += 2; /* An ignored block may be empty only if it is so on all ranks. */
    }
    return meaning;
}
