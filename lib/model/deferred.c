#include "model/deferred.h"

#include "base/file.h"
#include "kernel/cpu/parallel.h"
#include "kernel/random.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    PASSING_USES = 3,            /* together they cost about as much as memory of a matrix's own */
    BAND_ROWS = RN_PACKED_BLOCK, /* that are read at a time, and stay in the cache until they are packed */
    CELL_BYTES = BAND_ROWS * RN_PACKED_COLUMNS * sizeof(float), /* the smallest band, which divides all others */
};

typedef struct {
    RnDeferred *owner;
    const RnPackedWeights *weights;
    uint64_t start; /* in the file */
    uint64_t sum;   /* of hash_at() all its bytes */
    size_t noted_bytes;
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
    uint32_t *band;
    uint64_t sum;
    RnError err;
} Reader;

typedef struct {
    const Matrix *matrix;
    RnPackedWeights to;
    Reader *readers; /* for each thread */
} Reading;

/* Tells other weights, or the same in other cells, in under half of XXH3's time. Bytes may be cut between cells. */
static uint64_t hash_at(size_t offset, const void *bytes, size_t size) {
    typedef uint64_t __attribute__((may_alias, aligned(1))) Pair;
    uint64_t hash = 0;
    for (size_t done = 0; done < size; done += CELL_BYTES) {
        const Pair *cell = (const Pair *)((const char *)bytes + done);
        uint64_t sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
        for (size_t i = 0; i < CELL_BYTES / sizeof *cell; i++)
            sum += cell[i];
        hash += rn_random_fold(sum, offset + done);
    }
    return hash;
}

static void pack_band(const RnPackedWeights *to, int64_t first_row, const uint32_t *band) {
    const int64_t columns = to->form.columns, bank = rn_packed_bank_words(to), panel_words = rn_packed_panel_words(to);
    uint32_t *panel = to->words + rn_packed_line_at(bank, (size_t)first_row);
    for (int64_t column = 0; column < columns; column += RN_PACKED_COLUMNS, panel += panel_words) {
        for (size_t row = 0; row < BAND_ROWS; row++) {
            uint32_t *line = panel + rn_packed_line_at(bank, row);
            __builtin_prefetch(line + panel_words, 1);
            memcpy(line, band + (int64_t)row * columns + column, RN_PACKED_COLUMNS * sizeof *line);
        }
    }
}

static void read_bands(const void *context, RnRange bands) {
    const Reading *reading = context;
    const Matrix *matrix = reading->matrix;
    Reader *reader = &reading->readers[bands.piece];
    const int64_t count = BAND_ROWS * reading->to.form.columns;
    const size_t size = (size_t)count * sizeof *reader->band;
    for (int64_t band = bands.begin; band < bands.end; band++) {
        const uint64_t start = matrix->start + (uint64_t)band * size;
        if (!rn_descriptor_read_at(matrix->owner->descriptor, start, reader->band, size, &reader->err))
            return;
        reader->sum += hash_at((size_t)band * size, reader->band, size);
        pack_band(&reading->to, band * BAND_ROWS, reader->band);
    }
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

static bool read_matrix(const Matrix *matrix, uint32_t *words, RnError *err) {
    RnDevice *device = matrix->owner->device;
    const int64_t count = BAND_ROWS * matrix->weights->form.columns, bands = matrix->weights->form.channels / BAND_ROWS;
    const int threads = rn_parallel_pieces(device, bands, count);
    uint32_t *room = rn_device_workspace(device, (size_t)(threads * count) * sizeof *room);
    if (!room)
        return rn_device_check(device, err);
    Reading reading = {matrix, *matrix->weights, rn_alloc((size_t)threads, sizeof(Reader))};
    reading.to.words = words;
    for (int i = 0; i < threads; i++)
        reading.readers[i].band = room + i * count;
    rn_parallel_for(device, bands, count, read_bands, &reading);
    const bool ok = check_readers(&reading, threads, err);
    free(reading.readers);
    matrix->owner->has_lost_file = !ok;
    return ok;
}

static uint32_t *shared_block(RnDeferred *self, RnError *err) {
    if (!self->shared)
        self->shared = rn_device_allocate(self->device, self->shared_bytes, err);
    return self->shared;
}

static uint32_t *fetch(void *context, RnError *err) {
    Matrix *matrix = context;
    if (matrix->uses > PASSING_USES)
        return matrix->weights->words;
    uint32_t *words = matrix->uses < PASSING_USES ? shared_block(matrix->owner, err) : matrix->weights->words;
    if (!words || !read_matrix(matrix, words, err))
        return NULL;
    matrix->uses++;
    return words;
}

RnDeferred *rn_deferred_new(RnDevice *device, const char *path) {
    RnDeferred *self = RN_NEW(RnDeferred);
    *self = (RnDeferred){device, path, .descriptor = -1};
    return self;
}

/* Its rows are its lines, with no padding. */
static bool is_copied_as_it_is(const RnPackedWeights *weights, RnDtype stored) {
    const RnMatrixForm *form = &weights->form;
    const bool is_whole = form->channels % RN_PACKED_BLOCK == 0 && form->columns % RN_PACKED_COLUMNS == 0;
    return weights->dtype == RN_F32 && stored == RN_F32 && !form->by_column && is_whole;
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
    const size_t size = (size_t)count * sizeof(float);
    assert(size % CELL_BYTES == 0);
    matrix->sum += hash_at(matrix->noted_bytes, values, size);
    matrix->noted_bytes += size;
    return rn_words_are_finite(values, count, RN_F32);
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
