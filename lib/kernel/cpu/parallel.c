#include "kernel/cpu/parallel.h"

#include <omp.h>
#include <stdatomic.h>

/* A few microseconds of work, which is several times what it takes to start and join spinning threads. */
enum { SMALLEST_PIECE = 16384 };

static void run_flushing_denormals(RnTeamWork *work, const void *context, RnTeam team) {
#ifdef __x86_64__
    enum { FLUSH_TO_ZERO = 0x8000 };
    const unsigned before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(before | FLUSH_TO_ZERO);
    work(context, team);
    __builtin_ia32_ldmxcsr(before);
#else
    work(context, team);
#endif
}

/* All threads or one: libgomp ends those that a smaller team leaves out, and has to start them again. */
static void run_team(const RnDevice *device, bool alone, RnTeamWork *work, const void *context) {
    if (alone || device->threads == 1) {
        run_flushing_denormals(work, context, (RnTeam){0, 1});
        return;
    }
#pragma omp parallel num_threads(device->threads)
    run_flushing_denormals(work, context, (RnTeam){omp_get_thread_num(), omp_get_num_threads()});
}

void rn_parallel_team(const RnDevice *device, int64_t cost, RnTeamWork *work, const void *context) {
    run_team(device, cost < 2 * SMALLEST_PIECE, work, context);
}

void rn_team_wait(RnTeam team) {
    if (team.size > 1) {
#pragma omp barrier
    }
}

int rn_parallel_pieces(const RnDevice *device, int64_t count, int64_t cost) {
    const double worthwhile = (double)count * (double)cost / SMALLEST_PIECE;
    const int64_t most = RN_MIN(count, device->threads);
    return (int)RN_MAX(1, RN_MIN(worthwhile, (double)most));
}

typedef struct {
    RnSpanWork *work;
    const void *context;
    int64_t count;
    int pieces;
    _Atomic int64_t *next;
} Loop;

static void run_pieces(const void *context, RnTeam team) {
    const Loop *loop = context;
    for (int piece = team.member; piece < loop->pieces; piece += team.size)
        loop->work(loop->context, rn_span_of(loop->count, piece, loop->pieces));
}

void rn_parallel_for(const RnDevice *device, int64_t count, int64_t cost, RnSpanWork *work, const void *context) {
    const Loop loop = {work, context, count, rn_parallel_pieces(device, count, cost), NULL};
    if (count > 0)
        run_team(device, loop.pieces == 1, run_pieces, &loop);
}

static void run_items(const void *context, RnTeam team) {
    const Loop *loop = context;
    if (team.member >= loop->pieces)
        return;
    for (int64_t item = (*loop->next)++; item < loop->count; item = (*loop->next)++)
        loop->work(loop->context, (RnSpan){item, item + 1, team.member});
}

void rn_parallel_each(const RnDevice *device, int64_t count, int64_t cost, RnSpanWork *work, const void *context) {
    _Atomic int64_t next = 0;
    const Loop loop = {work, context, count, rn_parallel_pieces(device, count, cost), &next};
    run_team(device, loop.pieces == 1, run_items, &loop);
}
