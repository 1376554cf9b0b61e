#include "kernel/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"

/* Waking a thread takes longer than most kernels, so a waiting one spins, then offers its core, and only then sleeps.
 */
static const double SPIN_SECONDS = 50e-6, YIELD_SECONDS = 2e-3;

typedef enum {
    IDLE,
    ASLEEP,
    OFFERED,
    WORKING,
    AWAITED, /* working, and the caller sleeps */
    DISMISSED,
} State;

typedef struct {
    _Atomic int state;
    int piece;
    RnPieceWork *work;
    const void *context;
    bool is_patient, has_tried, has_thread;
    pthread_t thread;
    char apart[128]; /* from the cache lines of the next */
} Worker;

struct RnThreadPool {
    int size;
    Worker *workers; /* the first stands for the caller */
};

static void sleep_while(Worker *worker, State state) {
    while (atomic_load(&worker->state) == (int)state)
        syscall(SYS_futex, &worker->state, FUTEX_WAIT_PRIVATE, state, NULL, NULL, 0);
}

static void announce(Worker *worker, State state) {
    const int before = atomic_exchange(&worker->state, state);
    if (before == ASLEEP || before == AWAITED)
        syscall(SYS_futex, &worker->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static bool change(Worker *worker, State from, State to) {
    int expected = from;
    return atomic_compare_exchange_strong(&worker->state, &expected, to);
}

/* `sleeping` tells the other side that it has to wake this one. */
static void wait_while(Worker *worker, State state, State sleeping) {
    enum { SPINS_BETWEEN_LOOKS = 64 };
    const double start = rn_seconds();
    for (double waited = 0;; waited = rn_seconds() - start) {
        for (int i = 0; i < SPINS_BETWEEN_LOOKS; i++) {
            if (atomic_load(&worker->state) != (int)state)
                return;
            rn_relax();
        }
        if (!worker->is_patient || waited > YIELD_SECONDS)
            break;
        if (waited > SPIN_SECONDS)
            sched_yield();
    }
    if (change(worker, state, sleeping))
        sleep_while(worker, sleeping);
}

static void *serve(void *argument) {
    Worker *worker = argument;
    for (;;) {
        wait_while(worker, IDLE, ASLEEP);
        if (change(worker, OFFERED, WORKING)) {
            worker->work(worker->context, worker->piece);
            announce(worker, IDLE);
        } else if (atomic_load(&worker->state) == DISMISSED) {
            return NULL;
        }
    }
}

RnThreadPool *rn_thread_pool_new(int size) {
    const char *policy = getenv("OMP_WAIT_POLICY");
    RnThreadPool *pool = RN_NEW(RnThreadPool);
    pool->size = size;
    pool->workers = rn_alloc((size_t)size, sizeof *pool->workers);
    for (int i = 0; i < size; i++) {
        pool->workers[i].piece = i;
        pool->workers[i].is_patient = !policy || strcasecmp(policy, "passive") != 0;
    }
    return pool;
}

void rn_thread_pool_free(RnThreadPool *pool) {
    for (Worker *worker = pool->workers; worker < pool->workers + pool->size; worker++) {
        if (worker->has_thread) {
            announce(worker, DISMISSED);
            pthread_join(worker->thread, NULL);
        }
    }
    free(pool->workers);
    free(pool);
}

/* If its thread cannot be started, a worker's pieces are taken back like any others. */
static void offer(Worker *worker, RnPieceWork *work, const void *context) {
    worker->work = work;
    worker->context = context;
    announce(worker, OFFERED);
    if (!worker->has_tried) {
        worker->has_tried = true;
        worker->has_thread = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    }
}

void rn_thread_pool_run(RnThreadPool *pool, int pieces, RnPieceWork *work, const void *context) {
    for (int piece = 1; piece < pieces; piece++)
        offer(&pool->workers[piece], work, context);
    work(context, 0);
    for (int piece = pieces - 1; piece > 0; piece--)
        if (change(&pool->workers[piece], OFFERED, IDLE))
            work(context, piece);
    for (int piece = 1; piece < pieces; piece++)
        wait_while(&pool->workers[piece], WORKING, AWAITED);
}
