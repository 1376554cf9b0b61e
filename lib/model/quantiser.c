/* A tensor is read twice, a piece at a time: once for its scales, and once to round it. */
#include "model/quantiser.h"

#include "base/log.h"
#include "ckpt/int8.h"
#include "model/definition.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* A tensor to round, seen as rows of `width` numbers, with a scale for each row or for each column. */
typedef struct {
    size_t tensor;
    bool by_row;
    int64_t width, outputs;
    float *scales; /* NULL until they are needed */
} Matrix;

/* The layout has the model's tensors, and then the scales of each matrix. */
struct RnQuantiser {
    RnCkptSource model;
    RnRecord layout;
    RN_LIST(Matrix) matrices;
};

static void add_matrix(RnQuantiser *self, size_t tensor, const RnMatrixForm *form) {
    const RnNamedArray values = self->layout.arrays.items[tensor];
    const int64_t outputs = form->groups * form->columns;
    RnArray scales = {.dtype = RN_F32, .ndim = values.array.ndim};
    for (int axis = 0; axis < scales.ndim; axis++)
        scales.shape[axis] = axis == (form->by_column ? 0 : scales.ndim - 1) ? outputs : 1;
    self->layout.arrays.items[tensor].array.dtype = RN_I8;
    rn_record_add(&self->layout, rn_arena_format(&self->layout.arena, "%s" RN_SCALES_SUFFIX, values.name), scales);
    RN_PUSH(&self->matrices,
            (Matrix){tensor, form->by_column, form->by_column ? rn_matrix_depth(form) : outputs, outputs, NULL});
}

RnQuantiser *rn_quantiser_new(const RnCkptSource *model, const RnParams *params) {
    RnQuantiser *self = RN_NEW(RnQuantiser);
    const RnRecord *given = model->layout;
    self->model = *model;
    for (size_t i = 0; i < given->texts.count; i++)
        RN_PUSH(&self->layout.texts, given->texts.items[i]);
    for (size_t i = 0; i < given->arrays.count; i++)
        RN_PUSH(&self->layout.arrays, given->arrays.items[i]);
    for (size_t i = 0; i < given->arrays.count; i++) {
        const RnNamedArray *tensor = &given->arrays.items[i];
        const RnParam *param = rn_params_find(params, tensor->name);
        if (param && rn_param_can_be_packed(param) && rn_param_check_form(param, &tensor->array, &(RnError){0}))
            add_matrix(self, i, &param->packed.form);
    }
    rn_int8_settle_format(&self->layout);
    return self;
}

RnQuantiser *rn_quantiser_open(const RnCkptSource *model, RnError *err) {
    RnNetwork *network;
    if (!rn_model_build_network(model->layout, &network, err))
        return NULL;
    if (!network) {
        rn_fail(err,
                "it holds weights but no network, which int8 needs; rn-forward --dtype int8 takes one by --config");
        return NULL;
    }
    RnQuantiser *self = rn_quantiser_new(model, rn_network_params(network));
    rn_network_free(network);
    if (!rn_int8_is_format(&self->layout))
        rn_log(RN_LOG_WARNING,
               "no linear layer, embedding or convolution is large enough for int8, so all stay floats");
    return self;
}

typedef struct Walk Walk;
/* Takes numbers that lie in one row. `output` is the place of the first one's scale. */
typedef bool RunTaker(Walk *walk, const float *numbers, int64_t count, int64_t output, RnError *err);

struct Walk {
    const Matrix *matrix;
    RunTaker *take;
    float *peaks;
    double *squares;
    RnCkptSink sink;
    RnDtype dtype;
    int64_t done;
};

static bool walk_piece(void *context, const void *bytes, size_t size, RnError *err) {
    Walk *walk = context;
    const int64_t width = walk->matrix->width;
    const size_t number_size = rn_dtype_size(walk->dtype);
    float numbers[RN_NUMBER_BLOCK];
    for (size_t at = 0; at < size;) {
        const int64_t row = walk->done / width, column = walk->done % width;
        const int64_t count = RN_MIN(RN_MIN((int64_t)((size - at) / number_size), width - column), RN_NUMBER_BLOCK);
        rn_dtype_convert(numbers, RN_F32, (const char *)bytes + at, walk->dtype, (size_t)count);
        if (!walk->take(walk, numbers, count, walk->matrix->by_row ? row : column, err))
            return false;
        at += (size_t)count * number_size;
        walk->done += count;
    }
    return true;
}

static bool walk_matrix(const RnCkptSource *model, Walk walk, RnError *err) {
    walk.dtype = model->layout->arrays.items[walk.matrix->tensor].array.dtype;
    return model->stream(model->context, walk.matrix->tensor, (RnCkptSink){walk_piece, &walk}, err);
}

static bool measure_columns(Walk *walk, const float *numbers, int64_t count, int64_t output, RnError *err) {
    (void)err;
    float *peaks = walk->peaks + output;
    double *squares = walk->squares + output;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const float size = fabsf(numbers[i]), peak = peaks[i];
        peaks[i] = RN_MAX(peak, size);
        squares[i] += (double)size * size;
    }
    return true;
}

static bool measure_row(Walk *walk, const float *numbers, int64_t count, int64_t output, RnError *err) {
    (void)err;
    float peak = walk->peaks[output];
    double squares = walk->squares[output];
    for (int64_t i = 0; i < count; i++) { /* in order, so that it does not depend on the pieces */
        const float size = fabsf(numbers[i]);
        peak = RN_MAX(peak, size);
        squares += (double)size * size;
    }
    walk->peaks[output] = peak;
    walk->squares[output] = squares;
    return true;
}

/* The largest weights of a matrix limit the precision of its inputs (kernel/packed.h). So an output whose weights are
 * all of one size does not get the whole range. */
static float choose_scale(float peak, double mean_square) {
    enum { LARGEST_RMS = 48 };
    return fmaxf(FLT_MIN, fmaxf(peak / INT8_MAX, (float)(sqrt(mean_square) / LARGEST_RMS)));
}

static bool find_scales(const RnQuantiser *self, Matrix *matrix, RnError *err) {
    if (matrix->scales)
        return true;
    const RnNamedArray *tensor = &self->layout.arrays.items[matrix->tensor];
    const double depth = (double)rn_array_count(&tensor->array) / (double)matrix->outputs;
    const Walk walk = {matrix, matrix->by_row ? measure_row : measure_columns,
                       .peaks = rn_alloc((size_t)matrix->outputs, sizeof(float)),
                       .squares = rn_alloc((size_t)matrix->outputs, sizeof(double))};
    bool ok = walk_matrix(&self->model, walk, err);
    for (int64_t i = 0; ok && i < matrix->outputs; i++) {
        ok = isfinite(walk.squares[i]) || rn_fail(err, "tensor \"%s\" holds NaN or infinity", tensor->name);
        walk.peaks[i] = choose_scale(walk.peaks[i], walk.squares[i] / depth);
    }
    free(walk.squares);
    if (ok)
        matrix->scales = walk.peaks;
    else
        free(walk.peaks);
    return ok;
}

/* To the nearest, for a number of at most 127 steps. */
static inline int8_t steps_of(float number, float scale) {
    const float rounder = 0x1.8p23f, shifted = number / scale + rounder;
    return (int8_t)(int32_t)(shifted - rounder);
}

static bool round_run(Walk *walk, const float *numbers, int64_t count, int64_t output, RnError *err) {
    const float *scales = walk->matrix->scales + output, first = scales[0];
    int8_t rounded[RN_NUMBER_BLOCK];
    if (walk->matrix->by_row) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            rounded[i] = steps_of(numbers[i], first);
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            rounded[i] = steps_of(numbers[i], scales[i]);
    }
    return walk->sink.take(walk->sink.context, rounded, (size_t)count, err);
}

static bool stream(void *context, size_t tensor, RnCkptSink sink, RnError *err) {
    const RnQuantiser *self = context;
    const size_t first_scales = self->model.layout->arrays.count;
    if (tensor >= first_scales) {
        Matrix *matrix = &self->matrices.items[tensor - first_scales];
        return find_scales(self, matrix, err) &&
               sink.take(sink.context, matrix->scales, (size_t)matrix->outputs * sizeof(float), err);
    }
    for (size_t i = 0; i < self->matrices.count; i++) {
        Matrix *matrix = &self->matrices.items[i];
        if (matrix->tensor == tensor)
            return find_scales(self, matrix, err) &&
                   walk_matrix(&self->model, (Walk){matrix, round_run, .sink = sink}, err);
    }
    return self->model.stream(self->model.context, tensor, sink, err);
}

static bool verify(void *context, RnError *err) {
    return rn_ckpt_source_verify(&((const RnQuantiser *)context)->model, err);
}

RnCkptSource rn_quantiser_source(RnQuantiser *quantiser) {
    return (RnCkptSource){&quantiser->layout, stream, verify, quantiser,
                          .is_concurrent = quantiser->model.is_concurrent};
}

void rn_quantiser_free(RnQuantiser *quantiser) {
    if (!quantiser)
        return;
    for (size_t i = 0; i < quantiser->matrices.count; i++)
        free(quantiser->matrices.items[i].scales);
    free(quantiser->matrices.items);
    rn_record_free(&quantiser->layout);
    free(quantiser);
}
