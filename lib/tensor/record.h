/* Named arrays and texts: one sequence of a dataset, one record of a stream, or a checkpoint.
 * A zeroed RnRecord is empty and ready. It owns its arena; clearing keeps the memory for the next use. */
#pragma once

#include "base/memory.h"
#include "tensor/array.h"

typedef struct {
    const char *name;
    RnArray array; /* in a sequence: no batch axis, time first */
} RnNamedArray;

typedef struct {
    const char *name;
    const char *text; /* UTF-8, followed by a NUL */
    size_t size;
} RnNamedText;

typedef struct {
    const char *tag; /* NULL where there is none */
    RN_LIST(RnNamedArray) arrays;
    RN_LIST(RnNamedText) texts;
    RnArena arena;
} RnRecord;

/* Texts named "rn" or "rn.*" are notes between our programs, and no data keys. This one holds the rate of a sequence's
 * samples, where it is not the schema's. */
#define RN_SAMPLING_RATE_NOTE "rn.sampling_rate"
bool rn_name_is_reserved(const char *name);

/* Names, texts and tags are copied. */
void rn_record_set_tag(RnRecord *record, const char *tag);
void rn_record_set_text(RnRecord *record, const char *name, const char *text, size_t size);
/* Adds an array whose data is borrowed, or lies in the record's arena. The name must be new. */
void rn_record_add(RnRecord *record, const char *name, RnArray array);
/* Adds an array and returns its data, which is not zeroed. */
RN_MUST_USE void *rn_record_add_new(RnRecord *record, const char *name, RnDtype dtype, int ndim, const int64_t *shape,
                                    RnError *err);
/* NULL if absent. Valid until the record changes. */
RnArray *rn_record_array(const RnRecord *record, const char *name);
const RnNamedText *rn_record_text(const RnRecord *record, const char *name);
void rn_record_remove(RnRecord *record, const char *name);
/* Clears `to` and copies everything, data too. */
RN_MUST_USE bool rn_record_copy(RnRecord *to, const RnRecord *from, RnError *err);
/* Copies the arrays and texts of `from` into `to`, which lacks their names. */
RN_MUST_USE bool rn_record_add_copy(RnRecord *to, const RnRecord *from, RnError *err);
void rn_record_swap(RnRecord *a, RnRecord *b);
void rn_record_clear(RnRecord *record);
void rn_record_free(RnRecord *record);
