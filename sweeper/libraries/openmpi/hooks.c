/* Notes which of Open MPI's algorithms a call enters. FUNCTIONS is a HOOK(name) for each. */
#include "probe.h"

#define WORDS 12

/* An algorithm takes the call's arguments, which end with the communicator, then a module, then its parameters. */
static void entered(const char *name, const long *words)
{
    if (!notes)
        return;
    int at = 0;
    while (at < WORDS && words[at] != (long) comm)
        at++;
    fputs(name, notes);
    for (at += 2; at < WORDS; at++)
        fprintf(notes, ",%d", (int) words[at]);
    fputc(' ', notes);
}

/* All arguments are integers or pointers, and pass through as machine words. */
#define HOOK(name) \
    int name(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l) \
    { \
        REAL(name); \
        entered(#name, (long[WORDS]){a, b, c, d, e, f, g, h, i, j, k, l}); \
        return real(a, b, c, d, e, f, g, h, i, j, k, l); \
    }

FUNCTIONS

int sched_yield(void)
{
    return usleep(IDLE_MICROSECONDS);
}
