// The CPU's gk_memory_ops. Nothing is queued, so fences have nothing to do.
#include <stdlib.h>
#include <sys/mman.h>

#include "core/atomic.h"
#include "cpu/copy.h"
#include "cpu/pool.h"

enum { ALIGNMENT = 256, PAGE = 4096, HUGE_ENOUGH = 4 << 20, DEFAULT_BUDGET = 256 << 20 };

// Lies just before each allocation. malloc with padding is much quicker than posix_memalign.
typedef struct {
    void *start;
    int64_t bytes;
} header;

static int64_t current_bytes;
static uint64_t peak_bytes;

static char *align_up(char *address, uintptr_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

static gk_status allocate(gk_call *call, int64_t bytes, void **memory) {
    (void)call;
    char *start = malloc((size_t)bytes + sizeof(header) + ALIGNMENT);
    if (!start)
        return gk_fail(GK_NO_MEMORY,
                       "cannot allocate %lld bytes of working memory on the host; a lower "
                       "gpukern.config(memory_limit=...) makes the work go in smaller blocks",
                       (long long)bytes);
    *memory = align_up(start + sizeof(header), ALIGNMENT);
    ((header *)*memory)[-1] = (header){start, bytes};
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_ENOUGH) madvise(align_up(start, PAGE), bytes - PAGE, MADV_HUGEPAGE);
#endif
    gk_note(&peak_bytes, gk_add_atomically(&current_bytes, bytes) + bytes);
    return GK_OK;
}

static void release(gk_call *call, void *memory) {
    (void)call;
    const header block = ((header *)memory)[-1];
    gk_add_atomically(&current_bytes, -block.bytes);
    free(block.start);
}

static gk_status available(gk_call *call, int64_t wanted, int64_t *bytes) {
    *bytes = call->memory_limit > 0 ? wanted : gk_min(wanted, DEFAULT_BUDGET);
    return GK_OK;
}

static gk_status usage(gk_call *call, int64_t *current, int64_t *peak) {
    (void)call;
    *current = __atomic_load_n(&current_bytes, __ATOMIC_RELAXED);
    *peak = (int64_t)__atomic_exchange_n(&peak_bytes, *current, __ATOMIC_RELAXED);
    return GK_OK;
}

static gk_status copy(gk_call *call, const gk_array *to, const gk_array *from, gk_fence after) {
    (void)after;
    return gk_copy_threaded(call, to, from);
}

typedef struct {
    char *memory;
    gk_filler filler;
    void *context;
} filling;

enum { FILL_PIECE = 256 << 10 };

static void fill_piece(void *context, gk_cell piece) {
    const filling *work = context;
    work->filler(work->context, piece.column, piece.columns, work->memory + piece.column);
}

static gk_status fill(gk_call *call, void *memory, int64_t bytes, gk_filler filler, void *context,
                      gk_fence after) {
    (void)after;
    if (call->staged) call->uploaded += bytes;
    const int threads = (int)gk_min(call->threads, gk_ceil_div(bytes, FILL_PIECE) / 2 + 1);
    return gk_parallel_in_cells(call, threads, (gk_grid){1, bytes, 1, FILL_PIECE}, fill_piece,
                                &(filling){memory, filler, context});
}

static gk_status zero(gk_call *call, void *memory, int64_t bytes) {
    (void)call;
    if (bytes > 0) memset(memory, 0, bytes);
    return GK_OK;
}

static gk_status mark(gk_call *call, gk_fence *fence) {
    (void)call, (void)fence;
    return GK_OK;
}

static gk_status await(gk_call *call, gk_fence fence) {
    (void)call, (void)fence;
    return GK_OK;
}

static void discard(gk_fence fence) {
    (void)fence;
}

const gk_memory_ops gk_cpu_memory = {allocate, release, available, usage, copy,
                                     fill,     zero,    mark,      await, discard};
