/* For an MPICH without UCX: notes what each rank copies into shared memory, which is how it sends within a node. */
#include "probe.h"
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>

#define MAX_MAPPINGS 256
#define SPIN_MICROSECONDS 30

static __thread int inside;
static volatile sig_atomic_t busy;
static unsigned long copies, digest;

void *memmove(void *to, const void *from, size_t bytes);

static int is_shared(uintptr_t address)
{
    static unsigned long starts[MAX_MAPPINGS], stops[MAX_MAPPINGS];
    static int count = -1;
    if (count < 0) {
        char rights[5];
        FILE *maps = fopen("/proc/self/maps", "r");
        for (count = 0; maps && count < MAX_MAPPINGS
                        && fscanf(maps, "%lx-%lx %4s%*[^\n]", &starts[count], &stops[count], rights) == 3;)
            count += rights[3] == 's';
    }
    for (int at = 0; at < count; at++)
        if (starts[at] <= address && address < stops[at])
            return 1;
    return 0;
}

void *memcpy(void *to, const void *from, size_t bytes)
{
    static void *(*volatile move)(void *, const void *, size_t) = memmove; /* Or the compiler would call memcpy. */
    if (inside) {
        busy = 1;
        if (notes && is_shared((uintptr_t) to))
            copies++, digest += (bytes * 0x9E3779B97F4A7C15u >> 29) * (bytes + 1);
    }
    return move(to, from, bytes);
}

static void wake_in(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

/* A rank that waits spins, and calls nothing that could be made to sleep. So a timer takes the core from it. */
static void tick(int signal)
{
    int before = errno;
    if (!busy)
        usleep(2 * IDLE_MICROSECONDS);
    busy = 0;
    wake_in(SPIN_MICROSECONDS);
    errno = before;
}

void entering(void)
{
    inside = 1, copies = digest = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
    wake_in(SPIN_MICROSECONDS);
}

/* Acknowledgements come in any order, so the note is a sum. */
void leaving(void)
{
    inside = 0;
    wake_in(0);
    if (notes && copies)
        fprintf(notes, "copies,%lu,%lx ", copies, digest);
}
