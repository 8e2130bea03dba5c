/* Counts and times each kind of call, in tables of a fixed size, and writes them beside this library at the end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "recorder.h"

enum { SLOTS = 1 << 16, MOST_KINDS = SLOTS / 2, SAMPLED_MEMBERS = 64 };
/* A series keeps so many sizes exactly. Further ones go into four classes for each doubling. */
enum { EXACT_SIZES = 64 };
/* Two readings of the clock would slow the shortest calls by a quarter. So once enough calls of a kind have been short
   in the mean, one in STRIDE is timed and stands for the others. A long wait among those counts once. */
enum { ENOUGH_CALLS = 1000, SHORT_NANOSECONDS = 5000, STRIDE = 67, LONG_NANOSECONDS = 1000000 };

int recording, has_threads;
unsigned freed;
Memo memos[MEMOS];
static Series all_series[SLOTS];
static Kind kinds[SLOTS];
static int series_count, kind_count, members_keyval;
static int64_t started, dropped_calls;
static MPI_Group world;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* It takes no lock, as MPI may hold its own here. */
static int forget(MPI_Comm comm, int keyval, void *value, void *state) {
    (void)comm, (void)keyval, (void)value, (void)state;
    __atomic_add_fetch(&freed, 1, __ATOMIC_RELAXED);
    return MPI_SUCCESS;
}

void start_recording(void) {
    int level;
    PMPI_Query_thread(&level);
    has_threads = level == MPI_THREAD_MULTIPLE;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &members_keyval, NULL);
    started = now();
    recording = 1;
}

/* The same on all members. Translating all of them would take Open MPI a time quadratic in their number. */
static uint64_t members_of(MPI_Comm comm, int ranks) {
    void *known;
    int found;
    PMPI_Comm_get_attr(comm, members_keyval, &known, &found);
    if (found) return (uintptr_t)known;
    int count = ranks < SAMPLED_MEMBERS ? ranks : SAMPLED_MEMBERS, sample[SAMPLED_MEMBERS], in_world[SAMPLED_MEMBERS];
    for (int at = 0; at < count; at++) sample[at] = count > 1 ? (int64_t)at * (ranks - 1) / (count - 1) : 0;
    MPI_Group group;
    PMPI_Comm_group(comm, &group);
    PMPI_Group_translate_ranks(group, count, sample, world, in_world);
    PMPI_Group_free(&group);
    uintptr_t members = ranks;
    for (int at = 0; at < count; at++) members = mixed(mixed(members, at), in_world[at]);
    PMPI_Comm_set_attr(comm, members_keyval, (void *)members);
    return members;
}

static Series *series_of(const Call *call, int ranks, int is_inter) {
    uint64_t members = members_of(call->comm, ranks), key = mixed(mixed(members, is_inter), (uintptr_t)call->name) | 1;
    size_t slot = (key >> 1) % SLOTS;
    while (all_series[slot].key && all_series[slot].key != key) slot = (slot + 1) % SLOTS;
    if (!all_series[slot].key) {
        if (series_count == MOST_KINDS) return NULL;
        series_count++;
        all_series[slot] = (Series){key, members, 0, call->name, ranks, is_inter, 0};
    }
    return &all_series[slot];
}

/* The kind, or the free slot for it. */
static Kind *slot_of(Series *series, int64_t size_class) {
    uint64_t key = mixed(series->key, size_class) | 1;
    size_t slot = (key >> 1) % SLOTS;
    while (kinds[slot].calls && kinds[slot].key != key) slot = (slot + 1) % SLOTS;
    if (!kinds[slot].calls) kinds[slot] = (Kind){key, 0, series, size_class, .commutative = 1, .uniform = 1};
    return &kinds[slot];
}

static Kind *kind_of(Series *series, int64_t size) {
    Kind *kind = slot_of(series, size);
    if (!kind->calls && series->exact_sizes == EXACT_SIZES && size >= 8) {
        int cut = 61 - __builtin_clzll(size);
        kind = slot_of(series, -(size >> cut << cut));
    }
    if (kind->calls) return kind;
    if (kind_count == MOST_KINDS) return NULL;
    kind_count++;
    series->exact_sizes += series->exact_sizes < EXACT_SIZES;
    return kind;
}

static int64_t common_divisor(int64_t one, int64_t other) { return other ? common_divisor(other, one % other) : one; }

/* After the call, so that MPI has checked its arguments. Its kind is NULL if the tables are full. */
static Memo classified(const Call *call) {
    int rank, ranks, is_inter;
    PMPI_Comm_rank(call->comm, &rank);
    PMPI_Comm_size(call->comm, &ranks);
    PMPI_Comm_test_inter(call->comm, &is_inter);
    Meaning meaning = is_inter ? (Meaning){0, 8, 1, 1, 1, 0} : meaning_of(call, rank, ranks);
    Series *series = series_of(call, ranks, is_inter);
    Kind *kind = series ? kind_of(series, meaning.size) : NULL;
    Memo memo = {*call, kind, meaning.signature, meaning.size, __atomic_load_n(&freed, __ATOMIC_RELAXED)};
    if (!kind) return memo;
    kind->element_bytes = common_divisor(meaning.element_bytes, kind->element_bytes);
    kind->commutative &= meaning.commutative;
    kind->uniform &= meaning.uniform;
    if (meaning.lasting) *memo_of(call) = memo;
    return memo;
}

int64_t begin(const Call *call) {
    if (!recording) return 0;
    if (!has_threads) return now();
    pthread_mutex_lock(&mutex);
    int done = counted(call);
    pthread_mutex_unlock(&mutex);
    return done ? 0 : now();
}

void end(const Call *call, int64_t begun) {
    int64_t nanoseconds = now() - begun;
    if (has_threads) pthread_mutex_lock(&mutex);
    Memo memo = remembers(memo_of(call), call) ? *memo_of(call) : classified(call);
    Kind *kind = memo.kind;
    if (kind) {
        tally(&memo);
        int64_t typical = nanoseconds < LONG_NANOSECONDS ? nanoseconds : kind->nanoseconds / kind->calls;
        kind->nanoseconds += nanoseconds + kind->skipped * typical;
        int is_short = kind->calls >= ENOUGH_CALLS && kind->nanoseconds < kind->calls * SHORT_NANOSECONDS;
        kind->skipped = 0;
        kind->to_skip = is_short ? STRIDE - 1 : 0;
    } else {
        dropped_calls++;
    }
    if (has_threads) pthread_mutex_unlock(&mutex);
}

/* A launcher's name for the node also tells apart several nodes on one host. */
static const char *launcher_node(void) {
    const char *names[] = {"COLLSWEEP_NODE", "PMIX_HOSTNAME", "PMI_HOSTNAME", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME"};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        if (getenv(names[at])) return getenv(names[at]);
    return "";
}

/* records.py reads this. */
void write_record(void) {
    if (!recording) return;
    recording = 0;
    int64_t nanoseconds = now() - started;
    int rank, ranks;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    PMPI_Group_free(&world);
    char host[256] = "", path[4200];
    gethostname(host, sizeof host - 1);
    Dl_info library;
    dladdr(&world, &library);
    snprintf(path, sizeof path, "%s.XXXXXX", library.dli_fname);
    FILE *file = fdopen(mkstemp(path), "w");
    if (!file) return perror(path);
    fprintf(file, "%d %d %" PRId64 " %" PRId64 " ", rank, ranks, nanoseconds, dropped_calls);
    fprintf(file, "%s/%s\n", host, launcher_node());
    for (const Kind *kind = kinds; kind < kinds + SLOTS; kind++) {
        const Series *series = kind->series;
        if (!kind->calls) continue;
        fprintf(file, "%s %" PRIu64 " %d %d ", series->name, series->members, series->ranks, series->is_inter);
        fprintf(file, "%" PRId64 " %" PRId64 " %.0f ", kind->size_class, kind->calls, kind->bytes);
        fprintf(file, "%" PRId64 " %" PRId64 " ", kind->nanoseconds, kind->element_bytes);
        fprintf(file, "%d %d %" PRIu64 "\n", kind->commutative, kind->uniform, kind->digest);
    }
    fputs("end\n", file);
    if (fclose(file)) perror(path);
}
