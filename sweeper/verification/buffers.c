#include "buffers.h"
#include <stdint.h>

/* Data repeats after a prime number of the widest predefined element, so that checking costs less than the call. */
#define PAIR (sizeof(long) + sizeof(int))
#define PERIOD (251 * PAIR)
#define MARGIN 64
#define UNTOUCHED 0xA5
/* As far from the start as an address given with MPI_BOTTOM. */
#define FAR ((MPI_Aint) 1 << (4 * sizeof(MPI_Aint) + 2))
#define IS(name) (!strcmp(datatype, name))

static enum { XOR, COMPOSE, MAXLOC, SUM } reduction;
static Buffer reduced;

byte *allocate(long bytes)
{
    byte *memory = malloc(bytes + 1);
    if (!memory)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return memory;
}

static MPI_Datatype derived_type(const Buffer *buffer, MPI_Aint shift, int is_struct)
{
    MPI_Datatype element, shifted, resized;
    if (is_struct)
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(long)}, (MPI_Datatype[]){MPI_LONG, MPI_INT},
                               &element);
    else
        MPI_Type_create_hvector(buffer->width, 1, buffer->stride, MPI_UINT8_T, &element);
    MPI_Type_create_hindexed_block(1, 1, &shift, element, &shifted);
    MPI_Type_create_resized(shifted, shift, buffer->extent, &resized);
    MPI_Type_commit(&resized);
    MPI_Type_free(&element);
    MPI_Type_free(&shifted);
    return resized;
}

Buffer new_buffer(const char *datatype, int rank, int side, long block, long bytes, long whole)
{
    long width = PAIR;
    while (block % width)
        width--;
    /* Mixed types take turns: a block is one element, or plain bytes, or a few bytes an element. */
    if (IS("mixed") || IS("mixed-strided")) {
        int turn = (rank + (IS("mixed") ? 0 : side)) % 3;
        width = turn == 0 && block ? block : width;
        datatype = turn == 1 ? "bytes" : IS("mixed") ? "contiguous" : "strided";
    } else if (IS("sent-strided") || IS("received-strided"))
        datatype = IS("sent-strided") == (side == SENDING) ? "strided" : "bytes";

    Buffer buffer = {.bytes = bytes, .width = width, .extent = width, .stride = 1};
    if (IS("bytes"))
        buffer.width = buffer.extent = 1, buffer.type = MPI_UINT8_T;
    else if (IS("floats"))
        buffer.width = buffer.extent = sizeof(float), buffer.type = MPI_FLOAT;
    else if (IS("pairs"))
        buffer.type = MPI_LONG_INT;
    else
        buffer.derived = 1;
    if (IS("pairs") || IS("struct"))
        buffer.width = PAIR, buffer.extent = 2 * sizeof(long);
    if (IS("strided"))
        buffer.stride = 2, buffer.extent = 2 * width + 1;
    if (IS("interleaved")) /* The columns of a matrix. */
        buffer.stride = whole / width + 1, buffer.extent = 1;
    if (IS("empty"))
        buffer.width = buffer.extent = 0;
    MPI_Aint shift = IS("displaced") ? FAR : 0;
    if (buffer.derived)
        buffer.type = derived_type(&buffer, shift, IS("struct"));

    buffer.span = 2 * MARGIN + elements(&buffer, bytes) * buffer.extent + buffer.width * buffer.stride;
    buffer.memory = memset(allocate(buffer.span), UNTOUCHED, buffer.span);
    buffer.start = (void *) ((uintptr_t) buffer.memory + MARGIN - shift);
    return buffer;
}

/* An empty datatype comes with a count that is not 0. */
int elements(const Buffer *buffer, long bytes)
{
    return buffer->width ? bytes / buffer->width : MAX_RANKS;
}

#define EACH_BYTE(buffer, count, action) \
    for (long i = 0, n = count; i < n; i++) \
        for (long j = 0, at = i * (buffer)->extent; j < (buffer)->width; j++, at += (buffer)->stride) \
            action

void store(Buffer *buffer, long offset, const byte *data, long bytes)
{
    byte *first = buffer->memory + MARGIN + elements(buffer, offset) * buffer->extent;
    EACH_BYTE(buffer, elements(buffer, bytes), first[at] = *data++);
}

int take_all(Buffer *buffer, byte *data)
{
    byte *first = buffer->memory + MARGIN, changed = 0;
    EACH_BYTE(buffer, elements(buffer, buffer->bytes), (*data++ = first[at], first[at] = UNTOUCHED));
    for (long at = 0; at < buffer->span; at++)
        changed |= buffer->memory[at] ^ UNTOUCHED;
    free(buffer->memory);
    if (buffer->derived)
        MPI_Type_free(&buffer->type);
    return !changed || reduction == MAXLOC; /* A pair's padding may be copied with it. */
}

/* A byte is the map x -> ax + b modulo 16, with a odd. Composing such maps is associative but not commutative. */
static byte combined(byte f, byte g)
{
    return reduction == XOR ? f ^ g : (f >> 4) * (g >> 4) << 4 | (((f >> 4) * g + f) & 15);
}

static void combine_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    uintptr_t shift = (uintptr_t) reduced.memory + MARGIN - (uintptr_t) reduced.start;
    byte *from = (byte *) ((uintptr_t) left + shift), *to = (byte *) ((uintptr_t) right + shift);
    EACH_BYTE(&reduced, *count, to[at] = combined(from[at], to[at]));
}

void choose_operation(const char *datatype, int commutative)
{
    reduction = IS("pairs") ? MAXLOC : IS("floats") ? SUM : commutative ? XOR : COMPOSE;
}

/* Predefined operations take predefined datatypes only. */
MPI_Op operation(const Buffer *buffer)
{
    static MPI_Op users[2];
    static int created;
    for (; created < 2; created++)
        MPI_Op_create(combine_all, created, &users[created]);
    reduced = *buffer;
    if (buffer->derived || reduction == COMPOSE)
        return users[reduction == XOR];
    return reduction == MAXLOC ? MPI_MAXLOC : reduction == SUM ? MPI_SUM : MPI_BXOR;
}

typedef union {
    byte bytes[PERIOD];
    float floats[PERIOD / sizeof(float)];
    struct __attribute__((packed)) { long value; int index; } pairs[PERIOD / PAIR];
} Pattern;

static Pattern contribution(int rank, int block)
{
    Pattern pattern;
    for (unsigned i = 0; i < PERIOD; i++) {
        unsigned mixed = ((rank * 1021 + block) * (unsigned) PERIOD + i + 1) * 2654435761u;
        mixed = (mixed ^ mixed >> 15) * 2246822519u;
        if (reduction == SUM)
            pattern.floats[i / sizeof(float)] = 1 + mixed / 4e9;
        else
            pattern.bytes[i] = mixed >> 24 | (reduction == COMPOSE ? 16 : 0);
    }
    return pattern;
}

void fill(byte *data, long bytes, int rank, int block)
{
    Pattern pattern = contribution(rank, block);
    for (long at = 0; at < bytes; at += PERIOD)
        memcpy(data + at, &pattern, bytes - at < PERIOD ? bytes - at : PERIOD);
}

int holds(const byte *data, long bytes, int first, int last, int block)
{
    Pattern all = contribution(first, block);
    for (int rank = first + 1; rank <= last; rank++) {
        Pattern next = contribution(rank, block);
        for (unsigned i = 0; i < PERIOD; i++)
            if (reduction == XOR || reduction == COMPOSE)
                all.bytes[i] = combined(all.bytes[i], next.bytes[i]);
            else if (reduction == SUM && i < PERIOD / sizeof(float))
                all.floats[i] += next.floats[i];
            else if (reduction == MAXLOC && i < PERIOD / PAIR && next.pairs[i].value > all.pairs[i].value)
                all.pairs[i] = next.pairs[i];
    }
    int right = 1;
    if (reduction == SUM) /* The order of a sum is free, so its last bits are. */
        for (long i = 0; i < bytes / sizeof(float); i++) {
            float error = ((const float *) data)[i] - all.floats[i % (PERIOD / sizeof(float))];
            right &= error * error < 1e-6;
        }
    else
        for (long at = 0; at < bytes; at += PERIOD)
            right &= !memcmp(data + at, &all, bytes - at < PERIOD ? bytes - at : PERIOD);
    return right;
}
