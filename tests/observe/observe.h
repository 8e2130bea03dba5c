/* What observe.c and the hooks into a library offer each other. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>

#define IDLE_MICROSECONDS 200

/* The function that one of ours has taken the place of. */
#define REAL(name) ({ static typeof(name) *real; real = real ? real : dlsym(RTLD_NEXT, #name); })

void posted_send(int world_peer, long bytes, int blocking, int synchronous, unsigned long key);
void posted_receive(int world_peer, unsigned long key); /* a peer of -1 is unknown */
void waited(int requests);
void started(void); /* a non-blocking collective */
size_t size_of(MPI_Datatype type);

extern long posts, reduced_bytes, copied_bytes;
extern int world_rank_of[]; /* for the ranks of the communicator in use */

void install_hooks(void);
MPI_Op reduction(void);
int set_variable(const char *name, int value); /* returns whether it could */
