/* Batch normalisation. Sums over rows are kept for each piece of the work, and joined in order. */
#include "kernel/batch_statistics.h"
#include "kernel/cpu/simd/rows.h"
#include "kernel/cpu/vec_typed.h"

enum { BLOCK_ROWS = 16 };

#define FOR_OP_AND_DTYPE(op, dtype, function, ...)                                                                     \
    ((dtype) == RN_BF16 ? RN_FOR_UNARY_OP(op, function, RN_BF16, __VA_ARGS__)                                          \
                        : RN_FOR_UNARY_OP(op, function, RN_F32, __VA_ARGS__))

typedef struct {
    RnBatchNorm a;
    int64_t stride;
    float *partial; /* [pieces, 2, stride] */
} Job;

/* A mean, and the sum of squared deviations from it. */
typedef struct {
    RnVec mean, squares;
} Moments;

/* Chan's rule: no difference of large sums is ever taken. */
RN_INLINE void merge_moments(float *into, int64_t stride, int64_t before, Moments more, int64_t rows) {
    const float share = (float)rows / (float)(before + rows);
    const RnVec mean = before ? rn_vec_load(into) : more.mean, gap = more.mean - mean;
    const RnVec squares = before ? rn_vec_load(into + stride) : rn_vec_zero();
    rn_vec_store(into, mean + gap * share);
    rn_vec_store(into + stride, squares + more.squares + gap * gap * (share * (float)before));
}

/* Means are kept relative to the first row, so that their rounding errors are small beside the deviation. */
RN_INLINE void measure_rows(RnDtype dtype, const Job *job, RnRange span) {
    const int64_t columns = job->a.columns;
    float *partial = job->partial + 2 * span.piece * job->stride;
    for (int64_t first = span.begin; first < span.end; first += BLOCK_ROWS)
        for (int64_t c = 0; c < columns; c += RN_LANES) {
            const int64_t rows = RN_MIN(span.end - first, BLOCK_ROWS);
            const float *x = rn_elements_from(job->a.x, dtype, first * columns + c);
            const RnVec origin = rn_vec_get(job->a.x, dtype, c, columns - c);
            Moments block = {{0}, {0}};
            for (int64_t r = 0; r < rows; r++)
                block.mean += rn_vec_get(x, dtype, r * columns, columns - c) - origin;
            block.mean /= (float)rows;
            for (int64_t r = 0; r < rows; r++) {
                const RnVec deviation = rn_vec_get(x, dtype, r * columns, columns - c) - origin - block.mean;
                block.squares += deviation * deviation;
            }
            merge_moments(partial + c, job->stride, first - span.begin, block, rows);
        }
}

static void moments_span(const void *context, RnRange span) {
    const Job *job = context;
    RN_FOR_DTYPE(job->a.dtype, measure_rows, job, span);
}

static bool start_job(RnDevice *device, const RnBatchNorm *a, int pieces, Job *job) {
    *job = (Job){*a, rn_round_up(a->columns, 32), NULL};
    const size_t bytes = 2 * (size_t)(pieces * job->stride) * sizeof(float);
    job->partial = rn_device_workspace(device, bytes);
    if (job->partial)
        memset(job->partial, 0, bytes);
    return job->partial != NULL;
}

static bool measure_batch(RnDevice *device, const RnBatchNorm *a) {
    const int pieces = rn_parallel_pieces(device, a->rows, 2 * a->columns);
    Job job;
    if (!start_job(device, a, pieces, &job))
        return false;
    rn_parallel_for(device, a->rows, 2 * a->columns, moments_span, &job);
    for (int piece = 1; piece < pieces; piece++) {
        const RnRange span = rn_range_of(a->rows, piece, pieces);
        const float *other = job.partial + 2 * piece * job.stride;
        for (int64_t c = 0; c < a->columns; c += RN_LANES)
            merge_moments(job.partial + c, job.stride, span.begin,
                          (Moments){rn_vec_load(other + c), rn_vec_load(other + job.stride + c)},
                          span.end - span.begin);
    }
    for (int64_t c = 0; c < a->columns; c++)
        rn_batch_norm_settle(a, c, a->rows ? rn_element_get(a->x, a->dtype, c) + job.partial[c] : 0,
                             job.partial[job.stride + c]);
    return true;
}

typedef struct {
    RnVec mean, inverse, scale, bias;
} Columns;

RN_INLINE Columns load_columns(const RnBatchNorm *a, int64_t c, int64_t left) {
    return (Columns){rn_vec_load_part(a->statistics + c, left), rn_vec_load_part(a->statistics + a->columns + c, left),
                     a->scale ? rn_vec_load_part(a->scale + c, left) : rn_vec_splat(1),
                     a->scale ? rn_vec_load_part(a->bias + c, left) : rn_vec_zero()};
}

RN_INLINE void normalise_vectors(int n, int64_t column, int64_t lanes, RnUnaryOp op, RnDtype dtype,
                                 const RnBatchNorm *a, int64_t row) {
    const int64_t at = row * a->columns + column;
    RnVec x[RN_BUNDLE], slope[RN_BUNDLE];
    RN_FOR_VECTORS (v, n) {
        const Columns k = load_columns(a, column + v * RN_LANES, lanes);
        x[v] = rn_vec_fma((rn_vec_get(a->x, dtype, at + v * RN_LANES, lanes) - k.mean) * k.inverse, k.scale, k.bias);
    }
    rn_vecs_apply(op, n, x, x, slope, false);
    RN_FOR_VECTORS (v, n)
        rn_vec_set((RnTarget){a->y, false}, dtype, at + v * RN_LANES, x[v], lanes);
}

RN_INLINE void normalise_rows(RnUnaryOp op, RnDtype dtype, const RnBatchNorm a, RnRange span) {
    for (int64_t r = span.begin; r < span.end; r++)
        RN_IN_BUNDLES_FOR(op, a.columns, normalise_vectors, op, dtype, &a, r);
}

static void normalise_span(const void *context, RnRange span) {
    const RnBatchNorm *a = context;
    FOR_OP_AND_DTYPE(a->activation, a->dtype, normalise_rows, *a, span);
}

void RN_PER_ISA(batch_norm)(RnDevice *device, const RnBatchNorm *a) {
    for (int64_t c = 0; !a->from_batch && c < a->columns; c++)
        rn_batch_norm_settle(a, c, 0, 0);
    if (!a->from_batch || measure_batch(device, a))
        rn_parallel_for(device, a->rows, 4 * a->columns, normalise_span, a);
}

/* The gradient before the activation, and the normalised input. */
RN_INLINE RnVec inner_gradient(RnUnaryOp op, RnDtype dtype, const RnBatchNorm *a, const Columns *k, int64_t at,
                               int64_t left, RnVec *x) {
    *x = (rn_vec_get(a->x, dtype, at, left) - k->mean) * k->inverse;
    RnVec slope;
    rn_vec_apply(op, rn_vec_fma(*x, k->scale, k->bias), &slope);
    return rn_vec_get(a->dy, dtype, at, left) * slope;
}

/* The two parts of dx nearly cancel, so bfloat16 must not hold the first by itself. */
static bool adds_parts_at_once(const RnBatchNorm *a) {
    return a->dtype == RN_BF16 && a->from_batch;
}

/* Sums dscale and dbias, and gives dx all but its part that comes through the statistics. */
RN_INLINE void direct_rows(RnUnaryOp op, RnDtype dtype, const RnBatchNorm a, RnRange span, float *dscale,
                           float *dbias) {
    for (int64_t r = span.begin; r < span.end; r++)
        for (int64_t c = 0; c < a.columns; c += RN_LANES) {
            const int64_t at = r * a.columns + c, left = a.columns - c;
            const Columns k = load_columns(&a, c, left);
            RnVec x;
            const RnVec gradient = inner_gradient(op, dtype, &a, &k, at, left, &x);
            rn_vec_store(dscale + c, rn_vec_fma(gradient, x, rn_vec_load(dscale + c)));
            rn_vec_store(dbias + c, gradient + rn_vec_load(dbias + c));
            if (a.dx.data && !adds_parts_at_once(&a))
                rn_vec_set(a.dx, dtype, at, gradient * (k.scale * k.inverse), left);
        }
}

static void direct_span(const void *context, RnRange span) {
    const Job *job = context;
    float *dscale = job->partial + 2 * span.piece * job->stride;
    FOR_OP_AND_DTYPE(job->a.activation, job->a.dtype, direct_rows, job->a, span, dscale, dscale + job->stride);
}

static void through_statistics_span(const void *context, RnRange span) {
    const Job job = *(const Job *)context;
    const RnBatchNorm a = job.a;
    const float share = -1.0f / (float)a.rows;
    for (int64_t r = span.begin; r < span.end; r++)
        for (int64_t c = 0; c < a.columns; c += RN_LANES) {
            const Columns k = load_columns(&a, c, a.columns - c);
            const RnVec x = (rn_vec_load_part(a.x + r * a.columns + c, a.columns - c) - k.mean) * k.inverse;
            const RnVec sum = rn_vec_fma(x, rn_vec_load(job.partial + c), rn_vec_load(job.partial + job.stride + c));
            rn_vec_put((RnTarget){a.dx.data, true}, r * a.columns + c, sum * (k.scale * k.inverse * share),
                       a.columns - c);
        }
}

RN_INLINE void add_both_parts(RnUnaryOp op, const Job job, RnRange span) {
    const RnBatchNorm a = job.a;
    const float share = -1.0f / (float)a.rows;
    for (int64_t r = span.begin; r < span.end; r++)
        for (int64_t c = 0; c < a.columns; c += RN_LANES) {
            const int64_t at = r * a.columns + c, left = a.columns - c;
            const Columns k = load_columns(&a, c, left);
            RnVec x;
            const RnVec gradient = inner_gradient(op, RN_BF16, &a, &k, at, left, &x);
            const RnVec sum = rn_vec_fma(x, rn_vec_load(job.partial + c), rn_vec_load(job.partial + job.stride + c));
            rn_vec_set(a.dx, RN_BF16, at, (gradient + sum * share) * (k.scale * k.inverse), left);
        }
}

static void both_parts_span(const void *context, RnRange span) {
    const Job *job = context;
    RN_FOR_UNARY_OP(job->a.activation, add_both_parts, *job, span);
}

void RN_PER_ISA(batch_norm_backward)(RnDevice *device, const RnBatchNorm *a) {
    const int64_t cost = 5 * a->columns;
    const int pieces = rn_parallel_pieces(device, a->rows, cost);
    Job job;
    if (!start_job(device, a, pieces, &job))
        return;
    rn_parallel_for(device, a->rows, cost, direct_span, &job);
    rn_add_partial_rows(job.partial, job.partial + 2 * job.stride, pieces - 1, 2 * job.stride, 2 * job.stride);
    rn_add_partial_rows(a->dscale, job.partial, 1, 0, a->columns);
    rn_add_partial_rows(a->dbias, job.partial + job.stride, 1, 0, a->columns);
    if (a->from_batch && a->dx.data)
        rn_parallel_for(device, a->rows, cost, adds_parts_at_once(a) ? both_parts_span : through_statistics_span, &job);
}
