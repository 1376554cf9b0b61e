#include "tensor/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/nearest.h"

static const struct {
    const char *name, *safetensors_name;
    size_t size;
    bool is_float;
} traits[RN_DTYPE_COUNT] = {
    [RN_F32] = {"float32", "F32", 4, true},    [RN_I32] = {"int32", "I32", 4, false},
    [RN_BF16] = {"bfloat16", "BF16", 2, true}, [RN_F16] = {"float16", "F16", 2, true},
    [RN_F64] = {"float64", "F64", 8, true},    [RN_I64] = {"int64", "I64", 8, false},
    [RN_I16] = {"int16", "I16", 2, false},     [RN_I8] = {"int8", "I8", 1, false},
    [RN_U8] = {"uint8", "U8", 1, false},       [RN_U16] = {"uint16", "U16", 2, false},
    [RN_U32] = {"uint32", "U32", 4, false},    [RN_U64] = {"uint64", "U64", 8, false},
    [RN_BOOL] = {"bool", "BOOL", 1, false},
};

size_t rn_dtype_size(RnDtype dtype) {
    return traits[dtype].size;
}

bool rn_dtype_is_float(RnDtype dtype) {
    return traits[dtype].is_float;
}

const char *rn_dtype_name(RnDtype dtype) {
    return traits[dtype].name;
}

const char *rn_dtype_safetensors_name(RnDtype dtype) {
    return traits[dtype].safetensors_name;
}

bool rn_dtype_parse(const char *either_name, RnDtype *dtype, RnError *err) {
    for (int i = 0; i < RN_DTYPE_COUNT; i++)
        if (strcmp(either_name, traits[i].safetensors_name) == 0 || strcmp(either_name, traits[i].name) == 0) {
            *dtype = (RnDtype)i;
            return true;
        }
    RnNearest nearest = {.wanted = either_name};
    for (int i = 0; i < RN_DTYPE_COUNT; i++) {
        rn_nearest_offer(&nearest, traits[i].name);
        rn_nearest_offer(&nearest, traits[i].safetensors_name);
    }
    return rn_fail_unknown(err, "dtype", &nearest);
}

int64_t rn_array_count(const RnArray *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->ndim; axis++)
        count *= array->shape[axis];
    return count;
}

size_t rn_array_bytes(const RnArray *array) {
    return (size_t)rn_array_count(array) * rn_dtype_size(array->dtype);
}

int64_t rn_array_length(const RnArray *array) {
    return array->ndim > 0 ? array->shape[0] : 1;
}

size_t rn_array_row_bytes(const RnArray *array) {
    size_t bytes = rn_dtype_size(array->dtype);
    for (int axis = 1; axis < array->ndim; axis++)
        bytes *= (size_t)array->shape[axis];
    return bytes;
}

bool rn_array_check_shape(const RnArray *array, RnError *err) {
    /* An empty axis counts as 1 here, so that no partial product of a valid shape can overflow. */
    int64_t bytes = (int64_t)rn_dtype_size(array->dtype);
    for (int axis = 0; axis < array->ndim; axis++) {
        const int64_t size = array->shape[axis];
        if (size < 0)
            return rn_fail(err, "axis %d has the size %" PRId64 ", expected 0 or more", axis, size);
        if (__builtin_mul_overflow(bytes, RN_MAX(size, 1), &bytes))
            return rn_fail(err, "shape %s is too large", rn_shape_text(array->shape, array->ndim).text);
    }
    return true;
}

bool rn_array_alloc(RnArray *array, RnArena *arena, RnError *err) {
    if (!rn_array_check_shape(array, err))
        return false;
    array->data = rn_arena_try_alloc(arena, RN_MAX(rn_array_bytes(array), 1), 1, err);
    return array->data != NULL;
}

bool rn_array_cast(RnArray *array, RnDtype dtype, RnArena *arena, RnError *err) {
    if (array->dtype == dtype)
        return true;
    RnArray cast = *array;
    cast.dtype = dtype;
    if (!rn_array_alloc(&cast, arena, err))
        return false;
    rn_dtype_convert(cast.data, dtype, array->data, array->dtype, (size_t)rn_array_count(array));
    *array = cast;
    return true;
}

int64_t rn_array_integer(const RnArray *array, int64_t index) {
    int64_t value;
    rn_dtype_convert(&value, RN_I64, (const char *)array->data + (size_t)index * rn_dtype_size(array->dtype),
                     array->dtype, 1);
    return value;
}

double rn_array_real(const RnArray *array, int64_t index) {
    double value;
    rn_dtype_convert(&value, RN_F64, (const char *)array->data + (size_t)index * rn_dtype_size(array->dtype),
                     array->dtype, 1);
    return value;
}

RnShapeText rn_shape_text(const int64_t *shape, int ndim) {
    RnShapeText result = {"["};
    size_t used = 1;
    for (int axis = 0; axis < ndim && used < sizeof result.text; axis++) {
        char size[24] = "?";
        if (shape[axis] >= 0)
            snprintf(size, sizeof size, "%" PRId64, shape[axis]);
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s", axis ? ", " : "", size);
    }
    if (used < sizeof result.text)
        snprintf(result.text + used, sizeof result.text - used, "]");
    return result;
}
