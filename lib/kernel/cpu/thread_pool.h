/* The threads that share a kernel's work.
 *
 * Each piece is offered to the thread of its number, whose cache holds what that piece last used, and the caller takes
 * back whatever has not been started when its own piece is done. So a thread that the system has taken off its core
 * holds nobody up unless it has work in hand. OpenMP's barriers wait for every thread, which makes a small model
 * many times slower as soon as anything else runs, even the thread that loads data. */
#pragma once

typedef struct RnThreadPool RnThreadPool;
typedef void RnPieceWork(const void *context, int piece);

/* `size` counts the caller. Threads start when they are first needed. */
RnThreadPool *rn_thread_pool_new(int size);
void rn_thread_pool_free(RnThreadPool *pool);
/* Returns once work(context, piece) has run for every piece below `pieces`, which is at most the size. Pieces may run
 * one after another, so none may wait for another that has not started. The calls do not nest. */
void rn_thread_pool_run(RnThreadPool *pool, int pieces, RnPieceWork *work, const void *context);

/* For the body of a loop that waits for another core. */
static inline void rn_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
