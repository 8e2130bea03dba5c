/* Notes MPICH's messages; its algorithms are hidden in the library. Between nodes it hands them to UCX or libfabric, and
 * within a node it copies them into shared memory. */
#include "probe.h"
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>

#define MAX_MAPPINGS 1024
#define SPIN_MICROSECONDS 30

static __thread int inside;
static volatile sig_atomic_t busy;
static unsigned long copies, digest, starts[MAX_MAPPINGS], stops[MAX_MAPPINGS];
static int mappings;

/* MPICH maps more as collectives are called. UCX's own copies depend on the timing. */
static void find_shared_memory(void)
{
    char line[FILENAME_MAX], rights[5];
    FILE *maps = fopen("/proc/self/maps", "r");
    for (mappings = 0; maps && mappings < MAX_MAPPINGS && fgets(line, sizeof line, maps);)
        if (sscanf(line, "%lx-%lx %4s", &starts[mappings], &stops[mappings], rights) == 3)
            mappings += rights[3] == 's' && strstr(line, "mpich_");
    if (maps)
        fclose(maps);
}

void *memcpy(void *to, const void *from, size_t bytes)
{
    static void *(*volatile move)(void *, const void *, size_t) = memmove; /* Or the compiler would call memcpy. */
    if (inside) {
        busy = 1;
        for (int at = 0; notes && at < mappings; at++)
            if (starts[at] <= (uintptr_t) to && (uintptr_t) to < stops[at])
                copies++, digest += (bytes * 0x9E3779B97F4A7C15u >> 29) * (bytes + 1);
    }
    return move(to, from, bytes);
}

static void wake_in(long microseconds)
{
    if (!UCX)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

/* Without UCX, a rank that waits spins, and calls nothing that could be made to sleep. So a timer takes the core from it. */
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
    if (notes)
        find_shared_memory();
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

void *ucp_tag_send_nbx(void *endpoint, const void *data, size_t bytes, uint64_t tag, const void *options)
{
    REAL(ucp_tag_send_nbx);
    if (notes)
        fprintf(notes, "send,%zu ", bytes);
    return real(endpoint, data, bytes, tag, options);
}

/* The upper half of a tag holds the communicator and the sender. */
void *ucp_tag_recv_nbx(void *worker, void *data, size_t bytes, uint64_t tag, uint64_t mask, const void *options)
{
    REAL(ucp_tag_recv_nbx);
    if (notes)
        fprintf(notes, "receive,%zu,%x ", bytes, (unsigned) (tag >> 32));
    return real(worker, data, bytes, tag, mask, options);
}

unsigned ucp_worker_progress(void *worker)
{
    static unsigned idle;
    REAL(ucp_worker_progress);
    unsigned events = real(worker);
    if (!events && ++idle % 4 == 0 && !busy)
        usleep(IDLE_MICROSECONDS);
    busy &= idle % 4 != 0;
    return events;
}
