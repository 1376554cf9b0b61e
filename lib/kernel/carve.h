/* Cuts one block of scratch memory into arrays. The same code runs twice: without a block to learn the size, and with
 * one to get the addresses. */
#pragma once

#include "base/error.h"

typedef struct {
    char *block; /* NULL while measuring */
    size_t used;
} RnCarver;

/* Arrays do not share cache lines. */
static inline void *rn_carve(RnCarver *carver, int64_t count, size_t size) {
    void *array = carver->block ? carver->block + carver->used : NULL;
    carver->used += ((size_t)count * size + 127) / 128 * 128;
    return array;
}

static inline float *rn_carve_floats(RnCarver *carver, int64_t count) {
    return (float *)rn_carve(carver, count, sizeof(float));
}
