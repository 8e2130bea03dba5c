#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

/* Ranks may outnumber the cores, so one that waits sleeps. */
#define IDLE_MICROSECONDS 100

/* During a call, where the hooks write words, each followed by a space; otherwise null. */
extern FILE *notes;
/* The communicator of that call. */
extern MPI_Comm comm;
/* For the hooks, if they need them: these run before and after everything that waits for other ranks. */
void entering(void), leaving(void);

/* The library's own function, which a hook of the same name in the program hides. */
#define REAL(name) static __typeof__(name) *real; real = real ? real : (__typeof__(name) *) dlsym(RTLD_NEXT, #name)
