/* Notes the messages that MPICH hands to UCX. Its algorithms themselves are hidden in the library. */
#include "probe.h"
#include <stdint.h>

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
    if (!events && ++idle % 4 == 0)
        usleep(IDLE_MICROSECONDS);
    return events;
}
