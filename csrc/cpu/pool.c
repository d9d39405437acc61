#include "cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

// Waking a sleeper costs more than many tasks do, so a thread watches this long before it sleeps.
static const double spin_seconds = 500e-6;

// Lives on its caller's stack, and is listed in `pool.jobs` while workers may join it.
typedef struct job {
    gk_task task;
    void *context;
    int64_t count, batch;
    _Atomic int64_t next;
    int seats, seated;  // For workers; guarded by the lock.
    atomic_int working; // Workers that have joined and not yet left.
    struct job *later;
} job;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    job *jobs;
    int workers, sleepers;
    atomic_int spinners;
    atomic_int free_seats; // Over all listed jobs; changed under the lock.
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .finished = PTHREAD_COND_INITIALIZER};

enum { NO_SEAT = -1 }; // Outside any task. A job's caller has seat 0.
static _Thread_local int seat = NO_SEAT;

int gk_seat(void) {
    return seat;
}

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

// The lock is held for moments, by threads that all arrive together.
static void lock(void) {
    for (int tries = 0; tries < 200; tries++) {
        if (pthread_mutex_trylock(&pool.lock) == 0) return;
        relax();
    }
    pthread_mutex_lock(&pool.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&pool.lock);
}

// Watches, for a while, until the counter is zero or is not. Returns whether that came about.
static bool spin_until(const atomic_int *counter, bool zero) {
    const double deadline = gk_seconds() + spin_seconds;
    do {
        for (int i = 0; i < 512; i++) {
            if ((*counter == 0) == zero) return true;
            relax();
        }
        sched_yield();
    } while (gk_seconds() < deadline);
    return false;
}

static bool run_next(job *work) {
    const int64_t first = atomic_fetch_add_explicit(&work->next, work->batch, memory_order_relaxed);
    const int64_t end = gk_min(first + work->batch, work->count);
    const gk_task task = work->task; // Read once, since other threads keep writing beside them.
    void *const context = work->context;
    for (int64_t index = first; index < end; index++) task(context, index);
    return first < end;
}

// Blocks until it has a seat in some job.
static job *join(void) {
    pool.spinners++;
    spin_until(&pool.free_seats, false);
    pool.spinners--;
    lock();
    pool.sleepers++;
    while (pool.free_seats == 0) pthread_cond_wait(&pool.posted, &pool.lock);
    pool.sleepers--;
    job *work = pool.jobs;
    while (work->seated == work->seats) work = work->later;
    seat = ++work->seated;
    work->working++;
    pool.free_seats--;
    unlock();
    return work;
}

static void *serve(void *unused) {
    for (;;) {
        job *work = join();
        while (run_next(work)) continue;
        if (atomic_fetch_sub(&work->working, 1) > 1) continue;
        lock(); // `work` may be gone by now.
        pthread_cond_broadcast(&pool.finished);
        unlock();
    }
    return unused;
}

static void forget_workers(void) {
    pool.jobs = NULL;
    pool.workers = pool.sleepers = 0;
    pool.spinners = 0;
    pool.free_seats = 0;
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.finished, NULL);
    unlock();
}

static void prepare_for_forks(void) {
    pthread_atfork(lock, unlock, forget_workers);
}

// Threads that cannot be had are done without. Workers leave signals to the program's own threads,
// except those that report a fault of theirs.
static void hire(int workers) {
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20); // As in glibc; musl's cannot hold a tile.
    while (pool.workers < workers && !pthread_create(&thread, &attributes, serve, NULL)) {
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void post(job *work) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    lock();
    if (pool.workers < work->seats) hire(work->seats);
    work->later = pool.jobs;
    pool.jobs = work;
    pool.free_seats += work->seats;
    const int lacking = pool.free_seats - pool.spinners;
    const int sleepers = pool.sleepers;
    unlock();
    if (lacking >= sleepers)
        pthread_cond_broadcast(&pool.posted);
    else
        for (int i = 0; i < lacking; i++) pthread_cond_signal(&pool.posted);
}

// Starts no more tasks, and waits for the workers to leave.
static void retire(void *posted) {
    job *work = posted;
    work->next = work->count;
    lock();
    job **link = &pool.jobs;
    while (*link != work) link = &(*link)->later;
    *link = work->later;
    pool.free_seats -= work->seats - work->seated;
    unlock();
    if (spin_until(&work->working, true)) return;
    lock();
    while (work->working > 0) pthread_cond_wait(&pool.finished, &pool.lock);
    unlock();
}

// The caller's own part of the job.
static gk_status take_part(gk_call *call, job *work) {
    const int outer = seat;
    for (;;) {
        seat = 0;
        const bool more = run_next(work) && work->next < work->count;
        seat = outer;
        if (!more) return GK_OK;
        if (outer == NO_SEAT) GK_TRY(gk_poll(call));
    }
}

gk_status gk_parallel_in_batches(gk_call *call, int threads, int64_t count, int64_t batch,
                                 gk_task task, void *context) {
    job work = {.task = task, .context = context, .count = count, .batch = batch};
    work.seats = (int)gk_min(threads, gk_ceil_div(count, batch)) - 1;
    if (work.seats <= 0) return take_part(call, &work);
    post(&work);
    // When Python exits, it ends a daemon thread inside its next poll. The workers have to leave
    // before that thread's stack goes, since the job and its context lie there.
    gk_status status;
    pthread_cleanup_push(retire, &work);
    status = take_part(call, &work);
    pthread_cleanup_pop(true);
    return status;
}

gk_status gk_parallel(gk_call *call, int threads, int64_t count, gk_task task, void *context) {
    return gk_parallel_in_batches(call, threads, count, 1, task, context);
}

int64_t gk_count_cells(gk_grid grid) {
    return gk_ceil_div(grid.rows, grid.cell_rows) * gk_ceil_div(grid.columns, grid.cell_columns);
}

gk_cell gk_cell_at(gk_grid grid, int64_t index) {
    const int64_t across = gk_ceil_div(grid.columns, grid.cell_columns);
    const int64_t row = index / across * grid.cell_rows,
                  column = index % across * grid.cell_columns;
    return (gk_cell){row, gk_min(grid.cell_rows, grid.rows - row), column,
                     gk_min(grid.cell_columns, grid.columns - column)};
}

typedef struct {
    gk_grid grid;
    void (*task)(void *context, gk_cell cell);
    void *context;
} cell_job;

static void run_cell(void *context, int64_t index) {
    const cell_job *work = context;
    work->task(work->context, gk_cell_at(work->grid, index));
}

gk_status gk_parallel_in_cells(gk_call *call, int threads, gk_grid grid,
                               void (*task)(void *context, gk_cell cell), void *context) {
    cell_job work = {grid, task, context};
    return gk_parallel(call, threads, gk_count_cells(grid), run_cell, &work);
}
