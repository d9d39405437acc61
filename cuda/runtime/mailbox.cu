// Mailboxes are made a page at a time and kept. Each idle one holds the address of the next.
#include <pthread.h>

#include "runtime/runtime.cuh"

constexpr int PAGE_BYTES = 4096, MAILBOX_BYTES = 64;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *idle;

void gk_return_mailbox(char *mailbox) {
    pthread_mutex_lock(&lock);
    *(char **)mailbox = idle;
    idle = mailbox;
    pthread_mutex_unlock(&lock);
}

gk_status gk_take_mailbox(char **mailbox) {
    pthread_mutex_lock(&lock);
    *mailbox = idle;
    if (idle) idle = *(char **)idle;
    pthread_mutex_unlock(&lock);
    if (*mailbox) return GK_OK;
    GK_CUDA_TRY(cudaHostAlloc(mailbox, PAGE_BYTES, cudaHostAllocPortable | cudaHostAllocMapped));
    for (int at = MAILBOX_BYTES; at < PAGE_BYTES; at += MAILBOX_BYTES)
        gk_return_mailbox(*mailbox + at);
    return GK_OK;
}
