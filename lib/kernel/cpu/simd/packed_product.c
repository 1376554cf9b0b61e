/* Cuts a product with packed weights into chunks of rows and runs of columns, and shares those among the threads. */
#include "kernel/cpu/packed_product.h"

#include "kernel/cpu/product.h"
#include "kernel/cpu/simd/rows.h"

#include <float.h>

enum {
    FEWEST_PANELS = 4, /* that pay for preparing another thread's chunk again */
    RUN = RN_SUMS_COLUMNS / RN_PACKED_COLUMNS,
};
_Static_assert(FEWEST_PANELS *RN_PACKED_COLUMNS >= RN_DIGEST_COLUMNS, "a run is at least an item");

/* An item of work is as many panels as a tile or a digest takes, for one group and one chunk. */
typedef struct {
    const RnPackedProduct *call;
    RnOverlap overlap;
    int64_t rows; /* or pairs of them */
    RnPackedPass passes[RN_PAIR_PASSES];
    int pass_count;
    int64_t strips, chunks, most_strips; /* the last of one chunk */
    int64_t item_panels, items;          /* across a group */
    char *scratch;                       /* for each thread */
    size_t scratch_bytes;
} Plan;

typedef struct {
    int64_t first_row;
    RnPackedRows parts[RN_PAIR_PASSES]; /* for each pass */
    RnRowPair *pairs;
    float *windows;
} Chunk;

static size_t carve(const Plan *plan, Chunk *chunk, char *scratch) {
    const RnPackedProduct *call = plan->call;
    RnCarver carver = {scratch, 0};
    uint32_t *room = rn_carve(&carver, plan->passes->tile_panels * RN_TILE_LINES * RN_PACKED_COLUMNS, sizeof *room);
    for (int i = 0; i < plan->pass_count; i++) {
        RnPackedRows *part = &chunk->parts[i];
        part->strips = rn_carve(&carver, plan->most_strips * plan->passes[i].strip_words + RN_LANES, sizeof(uint32_t));
        /* The first rows go on from the shared sums, and the second from a copy. */
        part->sums = i == RN_FIRST_PASS ? chunk->parts->sums
                                        : rn_carve_floats(&carver, plan->most_strips * RN_STRIP_ROWS * RN_SUMS_STRIDE);
        part->adds = i != RN_SHARED_PASS;
        part->room = room;
    }
    chunk->pairs = rn_carve(&carver, plan->overlap.pairs ? RN_CHUNK_ROWS : 0, sizeof *chunk->pairs);
    const int64_t windows = call->window.in ? plan->pass_count * RN_STRIP_ROWS : 0;
    chunk->windows = rn_carve_floats(&carver, windows * rn_packed_depth(call->weights));
    return carver.used;
}

static void prepare_rows(const Plan *plan, Chunk *chunk) {
    const RnPackedWeights *weights = plan->call->weights;
    RnPackedRows *part = chunk->parts;
    part->y_stride = weights->form.groups * weights->form.columns;
    part->y = plan->call->y + chunk->first_row * part->y_stride + part->group * weights->form.columns;
    uint32_t *strip = part->strips;
    if (plan->rows == 1) {
        const float *row = rn_packed_inputs(plan->call, 0, part->group, chunk->windows);
        RN_PER_ISA(prepare_single_row)(plan->passes->arithmetic, weights, row, strip);
        return;
    }
    for (int64_t first = 0; first < part->rows; first += RN_STRIP_ROWS, strip += plan->passes->strip_words) {
        const float *rows[RN_STRIP_ROWS];
        for (int r = 0; r < RN_STRIP_ROWS; r++) {
            float *room = plan->call->window.in ? chunk->windows + r * rn_packed_depth(weights) : NULL;
            const bool exists = r == 0 || first + r < part->rows;
            rows[r] = exists ? rn_packed_inputs(plan->call, chunk->first_row + first + r, part->group, room) : rows[0];
        }
        RN_PER_ISA(prepare_strip)(plan->passes->arithmetic, weights, rows, strip);
    }
}

static void prepare_pairs(const Plan *plan, Chunk *chunk) {
    const int64_t count = chunk->parts->rows;
    const int64_t group = chunk->parts->group;
    rn_overlap_list(plan->call, &plan->overlap, chunk->first_row, count, chunk->pairs);
    for (int64_t first = 0; first < count; first += RN_STRIP_ROWS) {
        uint32_t *strips[RN_PAIR_PASSES];
        for (int i = 0; i < RN_PAIR_PASSES; i++)
            strips[i] = chunk->parts[i].strips + first / RN_STRIP_ROWS * plan->passes[i].strip_words;
        const RnRowPair *pairs = chunk->pairs + first;
        RN_PER_ISA(prepare_pairs)(plan->call, &plan->overlap, pairs, count - first, group, strips, chunk->windows);
    }
}

static void prepare_chunk(const Plan *plan, Chunk *chunk, int64_t number) {
    const int64_t place = number % plan->chunks, end = plan->strips * (place + 1) / plan->chunks * RN_STRIP_ROWS;
    chunk->first_row = plan->strips * place / plan->chunks * RN_STRIP_ROWS;
    for (int i = 0; i < plan->pass_count; i++) {
        chunk->parts[i].group = number / plan->chunks;
        chunk->parts[i].rows = RN_MIN(end, plan->rows) - chunk->first_row;
    }
    (plan->overlap.pairs ? prepare_pairs : prepare_rows)(plan, chunk);
}

static void finish(const RnPackedProduct *call, int64_t group, RnRange panels, int64_t first_row, int64_t rows,
                   float *sums) {
    const RnMatrixForm *form = &call->weights->form;
    const int64_t first = panels.begin * RN_PACKED_COLUMNS, width = form->groups * form->columns;
    const int64_t count = RN_MIN(panels.end * RN_PACKED_COLUMNS, form->columns) - first;
    const RnLastStep last = {&call->epilogue, {call->y, false}, width, width, first_row, group * form->columns + first};
    for (int64_t r = 0; call->weights->scales && r < rows; r++) {
        const float *scales = call->weights->scales + last.column;
        float *row = sums + r * RN_SUMS_STRIDE;
        for (int64_t c = 0; c < count; c += RN_LANES)
            rn_vec_store(row + c, rn_vec_load(row + c) * rn_vec_load_part(scales + c, count - c));
    }
    RN_PER_ISA(finish_block)(&last, sums, RN_SUMS_STRIDE, rows, count);
}

/* What finish() reads for each column is far from the weights, and has left the caches since its last use. */
RN_INLINE void fetch_finish(const RnPackedProduct *call, int64_t group, RnRange panels) {
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        const int64_t column = group * call->weights->form.columns + panel * RN_PACKED_COLUMNS;
        if (call->weights->scales)
            __builtin_prefetch(call->weights->scales + column);
        if (call->epilogue.bias)
            __builtin_prefetch(call->epilogue.bias + column);
    }
}

static void digest(const RnPackedProduct *call, RnRange panels, int64_t row) {
    const int64_t columns = call->weights->form.columns, end = RN_MIN(panels.end * RN_PACKED_COLUMNS, columns);
    for (int64_t first = panels.begin * RN_PACKED_COLUMNS; first < end; first += RN_DIGEST_COLUMNS) {
        const float *logits = call->y + row * columns + first;
        const int64_t count = RN_MIN(RN_DIGEST_COLUMNS, end - first);
        const float largest = fmaxf(rn_row_largest(logits, count), -FLT_MAX);
        call->digests[row * rn_digest_count(columns) + first / RN_DIGEST_COLUMNS] =
            (RnDigest){largest, rn_row_sum_exp(logits, count, largest, NULL)};
    }
}

static void multiply_rows(const Plan *plan, const Chunk *chunk, RnRange panels) {
    const RnPackedRows *part = chunk->parts;
    fetch_finish(plan->call, part->group, panels);
    RN_PER_ISA(add_up)(plan->passes, part, panels);
    finish(plan->call, part->group, panels, chunk->first_row, part->rows, part->sums);
    for (int64_t r = 0; plan->call->digests && r < part->rows; r++)
        digest(plan->call, panels, chunk->first_row + r);
}

static void multiply_pairs(const Plan *plan, const Chunk *chunk, RnRange panels) {
    const RnPackedRows *firsts = &chunk->parts[RN_FIRST_PASS], *seconds = &chunk->parts[RN_SECOND_PASS];
    RN_PER_ISA(add_up)(&plan->passes[RN_SHARED_PASS], &chunk->parts[RN_SHARED_PASS], panels);
    memcpy(seconds->sums, firsts->sums,
           (size_t)rn_round_up(firsts->rows, RN_STRIP_ROWS) * RN_SUMS_STRIDE * sizeof(float));
    RN_PER_ISA(add_up)(&plan->passes[RN_FIRST_PASS], firsts, panels);
    for (int64_t r = 0; r < firsts->rows; r++)
        finish(plan->call, firsts->group, panels, chunk->pairs[r].first, 1, firsts->sums + r * RN_SUMS_STRIDE);
    RN_PER_ISA(add_up)(&plan->passes[RN_SECOND_PASS], seconds, panels);
    for (int64_t r = 0; r < seconds->rows; r++)
        if (chunk->pairs[r].has_second)
            finish(plan->call, seconds->group, panels, chunk->pairs[r].first + plan->overlap.distance, 1,
                   seconds->sums + r * RN_SUMS_STRIDE);
}

/* In items. Long runs read memory faster, and short ones at the end let the threads of few rows finish together. */
static int64_t run_of(const Plan *plan, int64_t items_left) {
    const int64_t longest = RUN / plan->item_panels, shortest = FEWEST_PANELS / plan->item_panels;
    return plan->passes->has_few_rows ? RN_MIN(longest, RN_MAX(shortest, items_left / 2)) : longest;
}

static void work(const void *context, RnRange span, RnClaim *claim) {
    const Plan *plan = context;
    const int64_t size = plan->item_panels;
    const int64_t all = rn_packed_panels(plan->call->weights);
    Chunk chunk = {0};
    carve(plan, &chunk, plan->scratch + (size_t)span.piece * plan->scratch_bytes);
    for (int64_t item = span.begin;;) {
        const int64_t first = item % plan->items;
        const int64_t run = run_of(plan, span.end - item);
        const int64_t end = rn_claim_up_to(claim, item + RN_MIN(run, plan->items - first));
        if (end <= item)
            return;
        if (item == span.begin || first == 0)
            prepare_chunk(plan, &chunk, item / plan->items);
        const RnRange panels = {first * size, RN_MIN((first + end - item) * size, all), 0};
        (plan->overlap.pairs ? multiply_pairs : multiply_rows)(plan, &chunk, panels);
        item = end;
    }
}

/* As for many rows, whose tiles fit the room for joined weights. */
static void plan_pairs(const RnDevice *device, Plan *plan) {
    const RnPackedWeights *weights = plan->call->weights;
    const int64_t head = plan->overlap.head, tail_start = plan->overlap.tail_start;
    plan->rows = plan->overlap.pairs;
    plan->pass_count = RN_PAIR_PASSES;
    plan->passes[RN_SHARED_PASS] = RN_PER_ISA(plan_pass)(device, weights, RN_CHUNK_ROWS, 0, head);
    plan->passes[RN_SHARED_PASS].joined_line = tail_start;
    plan->passes[RN_FIRST_PASS] = RN_PER_ISA(plan_pass)(device, weights, RN_CHUNK_ROWS, 0, tail_start);
    plan->passes[RN_SECOND_PASS] = RN_PER_ISA(plan_pass)(device, weights, RN_CHUNK_ROWS, head, tail_start);
}

static Plan make_plan(const RnDevice *device, const RnPackedProduct *call) {
    const RnPackedWeights *weights = call->weights;
    Plan plan = {call, rn_overlap_of(call), call->rows, .pass_count = 1};
    if (plan.overlap.pairs)
        plan_pairs(device, &plan);
    else
        plan.passes[0] = RN_PER_ISA(plan_pass)(device, weights, call->rows, 0, rn_packed_lines(weights));
    plan.strips = rn_divide_up(plan.rows, RN_STRIP_ROWS);
    plan.chunks = rn_divide_up(plan.rows, RN_CHUNK_ROWS);
    plan.most_strips = rn_divide_up(plan.strips, plan.chunks);
    plan.item_panels = call->digests ? RN_DIGEST_COLUMNS / RN_PACKED_COLUMNS : plan.passes->tile_panels;
    plan.items = rn_divide_up(rn_packed_panels(weights), plan.item_panels);
    plan.scratch_bytes = carve(&plan, &(Chunk){0}, NULL);
    return plan;
}

static void multiply(RnDevice *device, const RnPackedProduct *call) {
    if (call->rows == 0)
        return;
    Plan plan = make_plan(device, call);
    const int64_t items = call->weights->form.groups * plan.chunks * plan.items;
    const int64_t words = rn_packed_lines(call->weights) * plan.item_panels * RN_PACKED_COLUMNS;
    const int64_t cost = (call->rows / plan.chunks + 4) * words / 8;
    plan.scratch = rn_device_workspace(device, (size_t)rn_parallel_pieces(device, items, cost) * plan.scratch_bytes);
    /* Few rows are quickly prepared again, and their threads are held up unevenly by the memory. */
    const int64_t fewest = plan.passes->has_few_rows ? 1 : FEWEST_PANELS / plan.item_panels;
    if (plan.scratch)
        rn_parallel_claim(device, items, cost, fewest, work, &plan);
}

const RnPackedKernels RN_PER_ISA(packed_kernels) = {multiply};
