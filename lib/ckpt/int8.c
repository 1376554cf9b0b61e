#include "ckpt/int8.h"

#include "base/file.h"
#include "base/map.h"

#include <float.h>
#include <string.h>

bool rn_int8_is_format(const RnRecord *layout) {
    const RnNamedText *version = rn_record_text(layout, "rn.format");
    return version && strcmp(version->text, RN_INT8_FORMAT) == 0;
}

static bool is_scales(const RnNamedArray *tensor) {
    return rn_has_suffix(tensor->name, RN_SCALES_SUFFIX);
}

void rn_int8_settle_format(RnRecord *layout) {
    bool has_scales = false;
    for (size_t i = 0; i < layout->arrays.count; i++)
        has_scales |= is_scales(&layout->arrays.items[i]);
    if (has_scales || rn_int8_is_format(layout))
        rn_record_set_text(layout, "rn.format", has_scales ? RN_INT8_FORMAT : "1", 1);
}

static bool has_one_for_each(const RnArray *scales, const RnArray *values, int axis) {
    bool fits = scales->dtype == RN_F32 && scales->ndim == values->ndim && values->ndim >= 2;
    for (int i = 0; fits && i < values->ndim; i++)
        fits = scales->shape[i] == (i == axis ? values->shape[i] : 1);
    return fits;
}

static bool attach_scales(RnInt8View *view, const RnMap *places, size_t number, RnError *err) {
    const RnNamedArray *scales = &view->stored.layout->arrays.items[number];
    const int64_t *place = rn_map_find(places, scales->name, strlen(scales->name) - strlen(RN_SCALES_SUFFIX));
    RnArray *values = place ? &view->layout.arrays.items[*place].array : NULL;
    if (!values || values->dtype != RN_I8)
        return rn_fail(err, "tensor \"%s\" holds scales, but there is no int8 tensor for them", scales->name);
    const bool by_first_axis = has_one_for_each(&scales->array, values, 0);
    if (!by_first_axis && !has_one_for_each(&scales->array, values, values->ndim - 1))
        return rn_fail(err, "tensor \"%s\" is %s %s, expected float32 scales along the first or the last axis of %s",
                       scales->name, rn_dtype_name(scales->array.dtype),
                       rn_shape_text(scales->array.shape, scales->array.ndim).text,
                       rn_shape_text(values->shape, values->ndim).text);
    values->dtype = RN_F32;
    view->parts.items[*place] = (RnInt8Parts){view->parts.items[*place].values, number, true, by_first_axis};
    return true;
}

/* A model may also have integers of its own, but no matrix of them. */
static bool check_all_scaled(const RnRecord *layout, RnError *err) {
    for (size_t i = 0; i < layout->arrays.count; i++) {
        const RnNamedArray *tensor = &layout->arrays.items[i];
        if (tensor->array.dtype == RN_I8 && tensor->array.ndim >= 2)
            return rn_fail(err, "tensor \"%s\" is int8, but its scales \"%s" RN_SCALES_SUFFIX "\" are missing",
                           tensor->name, tensor->name);
    }
    return true;
}

bool rn_int8_view_open(RnInt8View *view, const RnCkptSource *stored, RnError *err) {
    const RnRecord *given = stored->layout;
    const bool has_scales = rn_int8_is_format(given);
    *view = (RnInt8View){*stored, .layout.tag = given->tag};
    for (size_t i = 0; i < given->texts.count; i++)
        RN_PUSH(&view->layout.texts, given->texts.items[i]);
    RnMap places = {0};
    for (size_t i = 0; i < given->arrays.count; i++) {
        const RnNamedArray *tensor = &given->arrays.items[i];
        if (has_scales && is_scales(tensor))
            continue;
        rn_map_insert(&places, tensor->name, strlen(tensor->name), (int64_t)view->parts.count);
        RN_PUSH(&view->layout.arrays, *tensor);
        RN_PUSH(&view->parts, (RnInt8Parts){.values = i});
    }
    bool ok = true;
    for (size_t i = 0; ok && has_scales && i < given->arrays.count; i++)
        ok = !is_scales(&given->arrays.items[i]) || attach_scales(view, &places, i, err);
    rn_map_free(&places);
    if (has_scales)
        rn_int8_settle_format(&view->layout);
    return ok && (!has_scales || check_all_scaled(&view->layout, err));
}

static const RnNamedArray *scales_of(const RnInt8View *view, size_t tensor) {
    return &view->stored.layout->arrays.items[view->parts.items[tensor].scales];
}

bool rn_int8_view_read_scales(const RnInt8View *view, size_t tensor, float *scales, RnError *err) {
    if (!rn_ckpt_source_copy(&view->stored, view->parts.items[tensor].scales, scales, err))
        return false;
    for (int64_t i = 0, count = rn_array_count(&scales_of(view, tensor)->array); i < count; i++)
        if (!(scales[i] >= 0 && scales[i] <= FLT_MAX / 128))
            return rn_fail(err, "tensor \"%s\" holds the scale %g, expected 0 to %g", scales_of(view, tensor)->name,
                           scales[i], FLT_MAX / 128);
    return true;
}

/* The tensor is seen as rows of `width` numbers. */
typedef struct {
    RnCkptSink sink;
    const float *scales;
    bool by_row;
    int64_t width, done;
} Scaler;

static bool scale_piece(void *context, const void *bytes, size_t size, RnError *err) {
    Scaler *scaler = context;
    float block[RN_NUMBER_BLOCK];
    for (const int8_t *values = bytes, *end = values + size; values < end;) {
        const int64_t row = scaler->done / scaler->width, column = scaler->done % scaler->width;
        const int64_t count = RN_MIN(RN_MIN(end - values, scaler->width - column), RN_NUMBER_BLOCK);
        for (int64_t i = 0; i < count; i++)
            block[i] = (float)values[i] * scaler->scales[scaler->by_row ? row : column + i];
        if (!scaler->sink.take(scaler->sink.context, block, (size_t)count * sizeof *block, err))
            return false;
        values += count;
        scaler->done += count;
    }
    return true;
}

static bool stream(void *context, size_t tensor, RnCkptSink sink, RnError *err) {
    const RnInt8View *view = context;
    const RnCkptSource *stored = &view->stored;
    const RnInt8Parts *parts = &view->parts.items[tensor];
    const int64_t total = rn_array_count(&view->layout.arrays.items[tensor].array);
    if (!parts->has_scales || total == 0)
        return stored->stream(stored->context, parts->values, sink, err);
    const int64_t count = rn_array_count(&scales_of(view, tensor)->array);
    float *scales = rn_try_alloc((size_t)count, sizeof *scales, err);
    Scaler scaler = {sink, scales, parts->by_first_axis, parts->by_first_axis ? total / count : count, 0};
    const bool ok = scales && rn_int8_view_read_scales(view, tensor, scales, err) &&
                    stored->stream(stored->context, parts->values, (RnCkptSink){scale_piece, &scaler}, err);
    free(scales);
    return ok;
}

static bool verify(void *context, RnError *err) {
    return rn_ckpt_source_verify(&((const RnInt8View *)context)->stored, err);
}

RnCkptSource rn_int8_view_source(RnInt8View *view) {
    return (RnCkptSource){&view->layout, stream, verify, view, .is_concurrent = view->stored.is_concurrent};
}

void rn_int8_view_close(RnInt8View *view) {
    rn_record_free(&view->layout);
    free(view->parts.items);
    *view = (RnInt8View){0};
}
