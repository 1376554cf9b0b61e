#include "search/scorer.h"

#include "search/digested.h"

/* Rows are taken in runs of about this many elements, so a long recording needs no second copy of its logits. */
enum { RUN_ELEMENTS = 1 << 20 };
enum { MOST_FROM_DIGESTS = 32 }; /* best labels, beyond which a heap over all logits is faster */

bool rn_scorer_add_offsets(RnScorer *scorer, const float *offsets, int64_t count, RnError *err) {
    const size_t bytes = (size_t)count * sizeof *offsets;
    float *sums = rn_arena_alloc(&scorer->host, (size_t)count, sizeof *sums);
    if (scorer->offsets)
        scorer->device->memory.download(scorer->device, sums, scorer->offsets, bytes);
    else if (!(scorer->offsets = rn_device_allocate(scorer->device, bytes, err)))
        return false;
    scorer->largest_offset = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        sums[i] += offsets[i];
        scorer->largest_offset = fmaxf(scorer->largest_offset, sums[i]);
    }
    scorer->offset_count = count;
    scorer->device->memory.upload(scorer->device, scorer->offsets, sums, bytes);
    return true;
}

void rn_scorer_free(RnScorer *scorer) {
    if (scorer->device) {
        rn_device_release(scorer->device, scorer->offsets, (size_t)scorer->offset_count * sizeof(float));
        rn_device_release(scorer->device, scorer->scratch, scorer->scratch_size);
    }
    rn_arena_free(&scorer->host);
    *scorer = (RnScorer){0};
}

static float *reserve_scratch(RnScorer *scorer, int64_t elements, RnError *err) {
    const size_t bytes = (size_t)(elements + 1) * sizeof(float);
    if (bytes > scorer->scratch_size) {
        rn_device_release(scorer->device, scorer->scratch, scorer->scratch_size);
        scorer->scratch = rn_device_allocate(scorer->device, 2 * bytes, err);
        scorer->scratch_size = scorer->scratch ? 2 * bytes : 0;
    }
    return (float *)scorer->scratch;
}

static void *reserve_host(RnScorer *scorer, int64_t elements, RnError *err) {
    return rn_arena_try_alloc(&scorer->host, (size_t)elements + 1, sizeof(float), err);
}

static void download(RnDevice *device, void *to, const void *from, int64_t elements) {
    if (elements > 0)
        device->memory.download(device, to, from, (size_t)elements * sizeof(float));
}

static void normalise(const RnScorer *scorer, const float *logits, float *y, int64_t rows, int64_t classes) {
    RnDevice *device = scorer->device;
    device->kernels.softmax(device, &(RnSoftmax){.rows = rows, .columns = classes, .log = true, .x = logits, .y = y});
    if (!scorer->offsets)
        return;
    device->kernels.binary(device, &(RnBinary){.op = RN_ADD,
                                               .rows = rows,
                                               .columns = classes,
                                               .a = {.data = y, .row_stride = classes, .column_stride = 1},
                                               .b = {.data = scorer->offsets, .column_stride = 1},
                                               .y = {.data = y}});
    if (scorer->renormalise)
        device->kernels.softmax(device, &(RnSoftmax){.rows = rows, .columns = classes, .log = true, .x = y, .y = y});
}

static void copy_columns(RnDevice *device, const float *from, int64_t width, int64_t rows, int64_t columns, float *to) {
    device->kernels.copy(device, &(RnCopy){.size = {1, 1, rows, columns},
                                           .from_stride = {0, 0, width, 1},
                                           .to_stride = {0, 0, columns, 1},
                                           .from = from,
                                           .to = {.data = to}});
}

/* Reads a run's durations, and returns the logits of its classes alone. Both pass through the scratch memory. */
static const float *split_off_durations(const RnScorer *scorer, const float *logits, int64_t rows, int64_t classes,
                                        int64_t count, float *scores) {
    RnDevice *device = scorer->device;
    float *part = (float *)scorer->scratch;
    copy_columns(device, logits + classes, classes + count, rows, count, part);
    device->kernels.softmax(device, &(RnSoftmax){.rows = rows, .columns = count, .log = true, .x = part, .y = part});
    download(device, scores, part, rows * count);
    copy_columns(device, logits, classes + count, rows, classes, part);
    return part;
}

/* `index` and `picked` are device memory for a number a row. */
static void pick_from_run(RnScorer *scorer, const float *all, int64_t rows, int64_t classes, const int32_t *labels,
                          int32_t *index, float *picked) {
    RnDevice *device = scorer->device;
    int32_t *places = rn_arena_alloc(&scorer->host, (size_t)rows, sizeof *places);
    for (int64_t row = 0; row < rows; row++)
        places[row] = (int32_t)(row * classes + labels[row]);
    device->memory.upload(device, index, places, (size_t)rows * sizeof *places);
    device->kernels.gather(device,
                           &(RnGather){.rows = rows, .columns = 1, .index = index, .x = all, .y = {picked, false}});
}

static void read_run(RnScorer *scorer, const float *logits, const RnScoreRequest *request, int64_t first, int64_t rows,
                     const RnScores *scores) {
    RnDevice *device = scorer->device;
    const int64_t classes = scores->classes, best = scores->best;
    float *all = (float *)scorer->scratch, *values = all + rows * classes, *column = values + rows * best;
    int32_t *labels = (int32_t *)(column + rows);
    logits += first * (classes + request->durations);
    if (request->durations)
        logits = split_off_durations(scorer, logits, rows, classes, request->durations,
                                     scores->durations + first * request->durations);
    normalise(scorer, logits, all, rows, classes);
    device->kernels.top_k(device, &(RnTopK){rows, classes, best, all, values, labels});
    if (request->column)
        copy_columns(device, all + *request->column, classes, rows, 1, column);
    download(device, scores->best_scores + first * best, values, rows * best);
    download(device, scores->best_labels + first * best, labels, rows * best);
    if (request->column)
        download(device, scores->column + first, column, rows);
    if (request->all)
        download(device, scores->all + first * classes, all, rows * classes);
    if (request->picks) {
        pick_from_run(scorer, all, rows, classes, request->picks + first, labels, column);
        download(device, scores->picked + first, column, rows);
    }
}

static void read_digests(const RnScorer *scorer, const RnTensor *logits, const RnScoreRequest *request,
                         const RnScores *scores) {
    for (int64_t r = 0; r < scores->rows; r++) {
        const RnDigestedRow row = rn_digested_row(logits, r, scorer->offsets, scorer->largest_offset);
        rn_digested_best(&row, scores->best, scores->best_labels + r * scores->best,
                         scores->best_scores + r * scores->best);
        if (request->column)
            scores->column[r] = rn_digested_score(&row, *request->column);
        if (request->picks)
            scores->picked[r] = rn_digested_score(&row, request->picks[r]);
        for (int64_t label = 0; request->all && label < row.classes; label++)
            scores->all[r * row.classes + label] = rn_digested_score(&row, label);
    }
}

static bool check_numbers(const float *scores, int64_t rows, int64_t stride, RnError *err) {
    for (int64_t row = 0; row < rows; row++)
        if (isnan(scores[row * stride]))
            return rn_fail(err, "the network's output is not finite");
    return true;
}

bool rn_scorer_read(RnScorer *scorer, const RnTensor *logits, RnScoreRequest request, RnScores *scores, RnError *err) {
    const int64_t rows = logits->rows, classes = rn_tensor_width(logits) - request.durations;
    const int64_t run = RN_MAX(RUN_ELEMENTS / classes, 1);
    const int64_t best = RN_MIN(RN_MAX(request.best, 1), classes);
    rn_arena_reset(&scorer->host);
    *scores = (RnScores){.rows = rows, .classes = classes, .best = best};
    if (!(scores->best_labels = reserve_host(scorer, rows * best, err)) ||
        !(scores->best_scores = reserve_host(scorer, rows * best, err)) ||
        (request.column && !(scores->column = reserve_host(scorer, rows, err))) ||
        (request.all && !(scores->all = reserve_host(scorer, rows * classes, err))) ||
        (request.picks && !(scores->picked = reserve_host(scorer, rows, err))) ||
        (request.durations && !(scores->durations = reserve_host(scorer, rows * request.durations, err))) ||
        !reserve_scratch(scorer, RN_MIN(rows, run) * (classes + request.durations + 2 * best + 1), err))
        return false;
    const bool is_digested = logits->digests && !request.durations && !scorer->renormalise && best <= MOST_FROM_DIGESTS;
    if (is_digested)
        read_digests(scorer, logits, &request, scores);
    for (int64_t first = 0; !is_digested && first < rows; first += run)
        read_run(scorer, logits->data, &request, first, RN_MIN(run, rows - first), scores);
    return rn_device_check(scorer->device, err) && check_numbers(scores->best_scores, rows, best, err);
}

const float *rn_scorer_pick(RnScorer *scorer, const RnTensor *logits, const int32_t *labels, RnError *err) {
    RnDevice *device = scorer->device;
    const int64_t rows = logits->rows;
    rn_arena_reset(&scorer->host);
    float *picked = reserve_host(scorer, rows, err), *losses = picked ? reserve_scratch(scorer, 2 * rows, err) : NULL;
    if (!losses)
        return NULL;
    int32_t *targets = (int32_t *)(losses + rows);
    device->memory.upload(device, targets, labels, (size_t)rows * sizeof *labels);
    device->kernels.cross_entropy(device, &(RnCrossEntropy){.rows = rows,
                                                            .classes = rn_tensor_width(logits),
                                                            .logits = logits->data,
                                                            .targets = targets,
                                                            .losses = losses});
    download(device, picked, losses, rows);
    for (int64_t row = 0; row < rows; row++)
        picked[row] = -picked[row];
    return rn_device_check(device, err) && check_numbers(picked, rows, 1, err) ? picked : NULL;
}
