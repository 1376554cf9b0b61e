/* What a dataset's keys hold: RETURNN's `extern_data`. */
#pragma once

#include "base/value.h"
#include "tensor/record.h"

enum { RN_DYNAMIC = -1 };

typedef struct {
    const char *name;
    bool is_text; /* then the rest is unused */
    RnDtype dtype;
    int ndim;                   /* of one sequence */
    int64_t shape[RN_MAX_AXES]; /* RN_DYNAMIC where it varies: normally just the first axis, time */
    bool sparse;
    int64_t classes;       /* if sparse; 0 if unknown */
    int64_t sampling_rate; /* if the key holds samples; else 0 */
    /* Or NULL. A self-contained description that names no file, for rn_vocab_from_description(). Where the vocabulary
     * has begin and end labels, its keys "bos_label" and "eos_label" give them as integers. */
    const RnValue *vocab;
} RnKey;

/* A zeroed RnSchema is empty and ready. */
typedef struct {
    RN_LIST(RnKey) keys;
    RnArena arena;
} RnSchema;

/* Copies the key, with its name and vocabulary, over one of the same name or to the end. */
RnKey *rn_schema_set(RnSchema *schema, const RnKey *key);
RnKey *rn_schema_find(const RnSchema *schema, const char *name); /* NULL if absent */
/* Lays an `extern_data` dict, from a config, a stream or a checkpoint, over the schema. What it leaves out is kept. */
RN_MUST_USE bool rn_schema_read(RnSchema *schema, const RnValue *extern_data, RnError *err);
RnValue *rn_schema_describe(const RnSchema *schema, RnArena *arena); /* the inverse */
/* Checks shapes, the range of labels, and that floats are finite. The error names the tag, key and position. */
RN_MUST_USE bool rn_schema_check(const RnSchema *schema, const RnRecord *record, RnError *err);
void rn_schema_free(RnSchema *schema);
