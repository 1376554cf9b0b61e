#include "model/deferred.h"

#include "base/file.h"
#include "kernel/cpu/parallel.h"
#include "kernel/random.h"

#include <assert.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum {
    PASSING_USES = 3,            /* together they cost about as much as memory of a matrix's own */
    BAND_ROWS = RN_PACKED_BLOCK, /* that are read at a time, and stay in the cache until they are packed */
    CELL_VALUES = BAND_ROWS * RN_PACKED_COLUMNS, /* the smallest band, which divides all others */
};

typedef struct {
    RnDeferred *owner;
    const RnPackedWeights *weights;
    uint64_t start; /* in the file */
    uint64_t sum;   /* of hash_at() all its bytes */
    size_t noted_bytes;
    float input_norm; /* of int8, from its first use on */
    int uses;
} Matrix;

struct RnDeferred {
    RnDevice *device;
    const char *path;
    int descriptor;
    RN_LIST(Matrix *) matrices;
    uint32_t *shared;
    size_t shared_bytes;
    bool has_lost_file;
};

typedef struct {
    char *band;
    uint64_t sum;
    float input_norm;
    RnError err;
} Reader;

typedef struct {
    const Matrix *matrix;
    RnPackedWeights to;
    Reader *readers; /* for each thread */
} Reading;

/* Tells other weights, or the same in other cells, in under half of XXH3's time. Bytes may be cut between cells. */
static uint64_t hash_at(RnDtype dtype, size_t offset, const void *bytes, size_t size) {
    typedef uint64_t __attribute__((may_alias, aligned(1))) Pair;
    const size_t cell_bytes = CELL_VALUES * rn_dtype_size(dtype);
    uint64_t hash = 0;
    for (size_t done = 0; done < size; done += cell_bytes) {
        const Pair *cell = (const Pair *)((const char *)bytes + done);
        uint64_t sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
        for (size_t i = 0; i < cell_bytes / sizeof *cell; i++)
            sum += cell[i];
        hash += rn_random_fold(sum, offset + done);
    }
    return hash;
}

static size_t band_bytes(const RnPackedWeights *weights) {
    return BAND_ROWS * (size_t)weights->form.columns * rn_dtype_size(weights->dtype);
}

static void read_bands(const void *context, RnRange bands) {
    const Reading *reading = context;
    const Matrix *matrix = reading->matrix;
    Reader *reader = &reading->readers[bands.piece];
    const size_t size = band_bytes(&reading->to);
    for (int64_t band = bands.begin; band < bands.end; band++) {
        const uint64_t start = matrix->start + (uint64_t)band * size;
        if (!rn_descriptor_read_at(matrix->owner->descriptor, start, reader->band, size, &reader->err))
            return;
        reader->sum += hash_at(reading->to.dtype, (size_t)band * size, reader->band, size);
        rn_pack_block(&reading->to, band, reader->band);
    }
}

static void measure_panels(const void *context, RnRange panels) {
    const Reading *reading = context;
    reading->readers[panels.piece].input_norm = rn_packed_input_norm(&reading->to, panels.begin, panels.end);
}

static float find_input_norm(const RnDevice *device, const Reading *reading) {
    const int64_t panels = rn_packed_panels(&reading->to), cost = rn_packed_lines(&reading->to) * RN_PACKED_COLUMNS;
    rn_parallel_for(device, panels, cost, measure_panels, reading);
    float smallest = INFINITY;
    for (int i = 0; i < device->threads; i++)
        smallest = fminf(smallest, reading->readers[i].input_norm);
    return smallest;
}

static bool check_readers(const Reading *reading, int count, RnError *err) {
    const char *path = reading->matrix->owner->path;
    uint64_t sum = 0;
    for (const Reader *reader = reading->readers; reader < reading->readers + count; reader++) {
        if (reader->err.kind != RN_ERROR_NONE)
            return rn_fail(err, "%s: cannot get the weights again: %s", path, reader->err.message);
        sum += reader->sum;
    }
    return sum == reading->matrix->sum || rn_fail(err, "%s has changed since this run opened it", path);
}

static bool read_matrix(Matrix *matrix, const RnPackedWeights *to, RnError *err) {
    RnDevice *device = matrix->owner->device;
    const size_t size = band_bytes(to);
    char *room = rn_device_workspace(device, (size_t)device->threads * size);
    if (!room)
        return rn_device_check(device, err);
    const Reading reading = {matrix, *to, rn_alloc((size_t)device->threads, sizeof(Reader))};
    for (int i = 0; i < device->threads; i++)
        reading.readers[i] = (Reader){room + (size_t)i * size, .input_norm = INFINITY};
    rn_parallel_for(device, to->form.channels / BAND_ROWS, BAND_ROWS * to->form.columns, read_bands, &reading);
    const bool ok = check_readers(&reading, device->threads, err);
    if (ok && matrix->uses == 0 && to->dtype == RN_I8)
        matrix->input_norm = find_input_norm(device, &reading);
    free(reading.readers);
    matrix->owner->has_lost_file = !ok;
    return ok;
}

static uint32_t *shared_block(RnDeferred *self, RnError *err) {
    if (!self->shared)
        self->shared = rn_device_allocate(self->device, self->shared_bytes, err);
    return self->shared;
}

static bool fetch(void *context, RnPackedWeights *copy, RnError *err) {
    Matrix *matrix = context;
    if (matrix->uses < PASSING_USES)
        copy->words = shared_block(matrix->owner, err);
    if (matrix->uses <= PASSING_USES) {
        if (!copy->words || !read_matrix(matrix, copy, err))
            return false;
        matrix->uses++;
    }
    copy->input_norm = matrix->input_norm;
    return true;
}

RnDeferred *rn_deferred_new(RnDevice *device, const char *path) {
    RnDeferred *self = RN_NEW(RnDeferred);
    *self = (RnDeferred){device, path, .descriptor = -1};
    return self;
}

/* Its bands are whole blocks, with no padding and nothing to convert. */
static bool is_copied_as_it_is(const RnPackedWeights *weights, RnDtype stored) {
    const RnMatrixForm *form = &weights->form;
    const bool is_whole = form->channels % RN_PACKED_BLOCK == 0 && form->columns % RN_PACKED_COLUMNS == 0;
    return weights->dtype == stored && !form->by_column && is_whole;
}

void rn_deferred_add(RnDeferred *self, RnPackedWeights *weights, const RnCkptSource *stored, size_t tensor) {
    RnCkptPlace place;
    if (!is_copied_as_it_is(weights, stored->layout->arrays.items[tensor].array.dtype) || !stored->locate ||
        !stored->locate(stored->context, tensor, &place))
        return;
    if (self->descriptor < 0)
        self->descriptor = fcntl(place.descriptor, F_DUPFD_CLOEXEC, 0);
    if (self->descriptor < 0)
        return;
    Matrix *matrix = RN_NEW(Matrix);
    *matrix = (Matrix){self, weights, .start = place.start};
    RN_PUSH(&self->matrices, matrix);
    const size_t bytes = (size_t)(RN_PACKED_BANKS * rn_packed_bank_words(weights)) * sizeof *weights->words;
    self->shared_bytes = RN_MAX(self->shared_bytes, bytes);
    weights->fetch = fetch;
    weights->fetch_context = matrix;
}

bool rn_deferred_note(const RnPackedWeights *weights, const void *values, int64_t count) {
    Matrix *matrix = weights->fetch_context;
    const size_t size = (size_t)count * rn_dtype_size(weights->dtype);
    assert(count % CELL_VALUES == 0);
    matrix->sum += hash_at(weights->dtype, matrix->noted_bytes, values, size);
    matrix->noted_bytes += size;
    return weights->dtype == RN_I8 || rn_words_are_finite(values, (int64_t)(size / sizeof(uint32_t)), weights->dtype);
}

bool rn_deferred_has_lost_file(const RnDeferred *self) {
    return self && self->has_lost_file;
}

void rn_deferred_free(RnDeferred *self) {
    if (!self)
        return;
    if (self->descriptor >= 0)
        close(self->descriptor);
    for (size_t i = 0; i < self->matrices.count; i++)
        free(self->matrices.items[i]);
    free(self->matrices.items);
    rn_device_release(self->device, self->shared, self->shared_bytes);
    free(self);
}
