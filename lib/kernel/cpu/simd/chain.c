/* CTC and the HMM: forward and backward over a chain of states, one sequence to a thread, states across the lanes.
 * Emissions are not normalised; that changes the loss by the sum of the rows' log sums, and the shares not at all. */
#include "kernel/cpu/simd/rows.h"
#include "kernel/lattice.h"

/* A row of wide numbers is `stride` mantissas and then as many exponents, with MARGIN zeros around its states. */
enum { MARGIN = RN_LANES };

typedef struct {
    RnChain chain;
    int64_t width, stride; /* the states rounded up to whole vectors, and with margins */
    float *alphas;         /* [frames + 1] rows; the first is before any frame */
    float *emissions;      /* [frames] rows */
    float *betas;          /* 2 rows, taken in turns */
    float *shares;
    int32_t *labels, *skip_shifts;
    float *largest, *sums; /* of each frame's softmax */
} Trellis;

typedef struct {
    const RnFullSum *a;
    int32_t blank;
    size_t floats; /* for each piece */
    float *memory;
} Job;

static size_t trellis_floats(RnChain chain) {
    const int64_t stride = rn_round_up(chain.states, RN_LANES) + 2 * MARGIN;
    return (size_t)rn_round_up((4 * stride + 2) * chain.frames + 9 * stride, 32);
}

static Trellis lay_out(RnChain chain, float *memory) {
    Trellis t = {chain, rn_round_up(chain.states, RN_LANES), .alphas = memory + MARGIN};
    t.stride = t.width + 2 * MARGIN;
    t.emissions = t.alphas + 2 * t.stride * (chain.frames + 1);
    t.betas = t.emissions + 2 * t.stride * chain.frames;
    t.shares = t.betas + 4 * t.stride;
    t.labels = (int32_t *)t.shares + t.stride;
    t.skip_shifts = t.labels + t.stride;
    t.largest = (float *)t.skip_shifts + t.stride - MARGIN;
    t.sums = t.largest + chain.frames;
    for (int32_t s = 0; s < chain.states; s++)
        t.labels[s] = rn_chain_label(&chain, s);
    for (int32_t s = 0; s < t.width + 2; s++)
        t.skip_shifts[s] = rn_chain_skip_shift(&chain, s);
    return t;
}

RN_INLINE RnWide get(const float *row, int64_t stride, int64_t s) {
    RnWide x = {row[s], 0};
    memcpy(&x.exponent, row + stride + s, sizeof x.exponent);
    return x;
}

RN_INLINE void set(float *row, int64_t stride, int64_t s, RnWide x) {
    row[s] = x.mantissa;
    memcpy(row + stride + s, &x.exponent, sizeof x.exponent);
}

RN_INLINE void gather_emissions(const Trellis *t, const float *logits, float largest, float *row) {
    for (int32_t s = 0; s < t->chain.states; s++)
        row[s] = logits[t->labels[s]];
    for (int64_t s = 0; s < t->width; s += RN_LANES) {
        const RnVec score = rn_vec_load_or(row + s, t->chain.states - s, -INFINITY) - largest;
        const RnMask possible = rn_vec_less(rn_vec_splat(RN_WIDE_LEAST_LOG), score);
        const RnVec finite = rn_vec_select(possible, score, rn_vec_zero());
        RnExpParts parts;
        rn_vecs_exp_parts(1, &finite, &parts);
        const RnVec exponent = rn_vec_select(possible, parts.k[0], rn_vec_splat(RN_WIDE_LEAST_EXPONENT));
        rn_vec_store(row + s, rn_vec_fma(parts.r[0], parts.q[0], rn_vec_splat(1)));
        rn_vec_store(row + t->stride + s, (RnVec) __builtin_convertvector(exponent, RnSigned));
    }
}

static void step_forward(const Trellis t, const float *before, const float *emissions, float *after) {
    set(after, t.stride, -1, rn_wide_one_if(false));
    set(after, t.stride, -2, rn_wide_one_if(false));
#pragma omp simd simdlen(RN_LANES)
    for (int64_t s = 0; s < t.width; s++)
        set(after, t.stride, s,
            rn_wide_multiply(rn_wide_add3(get(before, t.stride, s), get(before, t.stride, s - 1),
                                          get(before, t.stride, s - 2), t.skip_shifts[s]),
                             get(emissions, t.stride, s)));
}

/* Returns the sum over all paths. Unless the gradient is added to, it is left holding the softmax's terms. */
static RnWide run_forward(const Trellis *t, const float *logits, int64_t classes, RnTarget dlogits, double *log_sums) {
    for (int32_t s = -2; s < t->width; s++)
        set(t->alphas, t->stride, s, rn_wide_one_if(s == rn_chain_start(&t->chain)));
    for (int64_t frame = 0; frame < t->chain.frames; frame++) {
        const float *x = logits + frame * classes, largest = rn_row_largest(x, classes);
        float *emissions = t->emissions + 2 * t->stride * frame, *before = t->alphas + 2 * t->stride * frame;
        gather_emissions(t, x, largest, emissions);
        t->largest[frame] = largest;
        t->sums[frame] =
            rn_row_sum_exp(x, classes, largest, dlogits.add ? NULL : rn_target_at(dlogits, frame * classes).data);
        *log_sums += logf(t->sums[frame]);
        step_forward(*t, before, emissions, before + 2 * t->stride);
    }
    RnWide total = rn_wide_one_if(false);
    for (int32_t s = t->chain.states - 2; s < t->chain.states; s++)
        if (rn_chain_is_final(&t->chain, s))
            total = rn_wide_add(total, get(t->alphas + 2 * t->stride * t->chain.frames, t->stride, s));
    return total;
}

RN_INLINE RnWide sum_onward(const Trellis *t, const float *after, int64_t s) {
    return rn_wide_add3(get(after, t->stride, s), get(after, t->stride, s + 1), get(after, t->stride, s + 2),
                        t->skip_shifts[s + 2]);
}

/* The rows of betas include their frame's emission. */
static void step_backward(const Trellis t, int64_t frame, RnWide total, const float *after, float *before) {
    const float *alphas = t.alphas + 2 * t.stride * (frame + 1), *emissions = t.emissions + 2 * t.stride * frame;
#pragma omp simd simdlen(RN_LANES)
    for (int64_t s = 0; s < t.width; s++) {
        t.shares[s] = rn_wide_share(get(alphas, t.stride, s), sum_onward(&t, after, s), total);
        set(before, t.stride, s, rn_wide_multiply(sum_onward(&t, after, s), get(emissions, t.stride, s)));
    }
}

RN_INLINE void subtract_shares(const Trellis *t, float weight, float *gradient) {
    const RnChain *chain = &t->chain;
    const int64_t spacing = chain->blank < 0 ? 1 : 2;
    for (int64_t i = 0; i < chain->label_count; i++)
        gradient[chain->labels[i]] -= weight * t->shares[spacing * i + spacing - 1];
    if (chain->blank < 0)
        return;
    RnVec sum = rn_vec_zero();
    for (int64_t s = 0; s < t->width; s += RN_LANES)
        sum += rn_vec_load(t->shares + s);
    const RnMask is_blank = rn_bits_less(rn_bits_iota() & 1, rn_bits_splat(1));
    gradient[chain->blank] -= weight * rn_vec_sum(rn_vec_select(is_blank, sum, rn_vec_zero()));
}

static void run_backward(const Trellis *t, const float *logits, int64_t classes, RnTarget dlogits, RnWide total,
                         float weight) {
    /* Paths end in the states from which one more step leads to `last`. */
    const int32_t last = t->chain.blank < 0 ? t->chain.states : t->chain.states - 1;
    float *rows[2] = {t->betas, t->betas + 2 * t->stride};
    for (int32_t s = 0; s < t->width + 2; s++) {
        set(rows[t->chain.frames % 2], t->stride, s, rn_wide_one_if(s == last));
        set(rows[1 - t->chain.frames % 2], t->stride, s, rn_wide_one_if(false));
    }
    for (int64_t frame = t->chain.frames - 1; frame >= 0; frame--) {
        const RnTarget to = rn_target_at(dlogits, frame * classes);
        rn_row_put_exp(to, !to.add, logits + frame * classes, classes, t->largest[frame], weight / t->sums[frame], 0);
        if (weight == 0)
            continue;
        step_backward(*t, frame, total, rows[1 - frame % 2], rows[frame % 2]);
        set(rows[1 - frame % 2], t->stride, t->chain.states, rn_wide_one_if(false));
        subtract_shares(t, weight, to.data);
    }
}

static RnChain chain_of(const Job *job, int64_t s) {
    const RnFullSum *a = job->a;
    return rn_chain_make(a->targets + a->labels->offsets[s], rn_layout_length(a->labels, s),
                         rn_layout_length(a->frames, s), job->blank);
}

static void sum_sequence(const void *context, RnRange span) {
    const Job *job = context;
    const RnFullSum *a = job->a;
    const Trellis t = lay_out(chain_of(job, span.begin), job->memory + (size_t)span.piece * job->floats);
    const int64_t at = a->frames->offsets[span.begin] * a->classes;
    const double transitions = rn_chain_transition_score(&t.chain, a->loop_score, a->forward_score);
    double log_sums = 0;
    RnWide total = run_forward(&t, a->logits + at, a->classes, rn_target_at(a->dlogits, at), &log_sums);
    if (transitions == -INFINITY)
        total = rn_wide_one_if(false);
    a->losses[span.begin] = rn_lattice_loss(total, log_sums - transitions);
    if (a->dlogits.data)
        run_backward(&t, a->logits + at, a->classes, rn_target_at(a->dlogits, at), total,
                     rn_wide_is_zero(total) ? 0 : a->weight);
}

static void sum_batch(RnDevice *device, const RnFullSum *a, int32_t blank) {
    const int64_t count = a->frames->count;
    const int64_t cost = a->frames->longest * (6 * a->classes + 30 * a->labels->longest);
    Job job = {a, blank, 0, NULL};
    for (int64_t s = 0; s < count; s++)
        job.floats = RN_MAX(job.floats, trellis_floats(chain_of(&job, s)));
    job.memory =
        rn_device_workspace(device, (size_t)rn_parallel_pieces(device, count, cost) * job.floats * sizeof(float));
    if (job.memory)
        rn_parallel_each(device, count, cost, sum_sequence, &job);
}

void RN_PER_ISA(ctc)(RnDevice *device, const RnFullSum *a) {
    sum_batch(device, a, a->blank);
}

void RN_PER_ISA(hmm)(RnDevice *device, const RnFullSum *a) {
    sum_batch(device, a, -1);
}
