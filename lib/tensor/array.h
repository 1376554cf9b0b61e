/* Dense row-major arrays in host memory: what files and streams hold. */
#pragma once

#include "base/arena.h"

typedef enum {
    RN_F32,
    RN_I32,
    RN_BF16,
    RN_F16,
    RN_F64,
    RN_I64,
    RN_I16,
    RN_I8,
    RN_U8,
    RN_U16,
    RN_U32,
    RN_U64,
    RN_BOOL,
    RN_DTYPE_COUNT
} RnDtype;

size_t rn_dtype_size(RnDtype dtype);
bool rn_dtype_is_float(RnDtype dtype);
const char *rn_dtype_name(RnDtype dtype);             /* NumPy's and PyTorch's: "float32" */
const char *rn_dtype_safetensors_name(RnDtype dtype); /* "F32" */
RN_MUST_USE bool rn_dtype_parse(const char *either_name, RnDtype *dtype, RnError *err);
/* Floats round to nearest even. The pointers need no alignment. */
void rn_dtype_convert(void *to, RnDtype to_dtype, const void *from, RnDtype from_dtype, size_t count);

enum { RN_MAX_AXES = 8 };

typedef struct {
    RnDtype dtype;
    int ndim;
    int64_t shape[RN_MAX_AXES];
    void *data; /* borrowed */
} RnArray;

int64_t rn_array_count(const RnArray *array);
size_t rn_array_bytes(const RnArray *array);
int64_t rn_array_length(const RnArray *array);   /* the size of the first axis; 1 for a scalar */
size_t rn_array_row_bytes(const RnArray *array); /* of one step along the first axis */
/* One element by its flat index, converted. Too slow for a loop over features. */
int64_t rn_array_integer(const RnArray *array, int64_t index);
double rn_array_real(const RnArray *array, int64_t index);
/* Refuses negative and overflowing shapes. */
RN_MUST_USE bool rn_array_check_shape(const RnArray *array, RnError *err);
/* Sets data, not zeroed, for the dtype and shape that are filled in. Refuses negative and overflowing shapes. */
RN_MUST_USE bool rn_array_alloc(RnArray *array, RnArena *arena, RnError *err);
/* Converts into the arena, unless the dtype is right already. */
RN_MUST_USE bool rn_array_cast(RnArray *array, RnDtype dtype, RnArena *arena, RnError *err);

typedef struct {
    char text[8 + 21 * RN_MAX_AXES];
} RnShapeText;
RnShapeText rn_shape_text(const int64_t *shape, int ndim); /* "[3, 4]"; a negative size is "?" */
