/* Buffers of known data, laid out by the kinds of datatype that programs use, and the operations that reduce them. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 64

typedef unsigned char byte;
enum { SENDING, RECEIVING };

/* Byte j of element i lies at `memory + MARGIN + i * extent + j * stride`. */
typedef struct {
    byte *memory;
    void *start; /* What MPI is given. */
    long bytes, span, width, extent, stride;
    MPI_Datatype type;
    int derived;
} Buffer;

byte *allocate(long bytes);
/* Room for `bytes`, in elements that divide a `block`. No buffer of the call, on any rank, has more than `whole`. */
Buffer new_buffer(const char *datatype, int rank, int side, long block, long bytes, long whole);
int elements(const Buffer *buffer, long bytes);
void store(Buffer *buffer, long offset, const byte *data, long bytes);
/* Moves the data out and frees the buffer. Says whether all around and between the elements is untouched. */
int take_all(Buffer *buffer, byte *data);

void choose_operation(const char *datatype, int commutative);
MPI_Op operation(const Buffer *buffer);
/* What a rank contributes to a block. */
void fill(byte *data, long bytes, int rank, int block);
/* Whether the data is what ranks `first` to `last` together contribute to a block. */
int holds(const byte *data, long bytes, int first, int last, int block);
