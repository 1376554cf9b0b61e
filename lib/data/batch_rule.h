/* The config's batching options, by the keys of one dataset. */
#pragma once

#include "data/batcher.h"

/* The numbers that apply to one array. 0 means no limit, or no chunks. */
typedef struct {
    const char *name;
    int64_t batch_size, packed_batch_size, min_length, max_length;
    int64_t chunk_size, chunk_step, min_chunk_size;
    int64_t longest, total; /* in the batch that is being filled */
} RnKeyRule;

typedef struct {
    RN_LIST(RnKeyRule) keys;
    int64_t max_seqs;
    bool has_chunks;
} RnBatchRule;

/* The rule borrows the schema's names. The caller frees rule->keys.items, also after a failure. */
RN_MUST_USE bool rn_batch_rule_init(RnBatchRule *rule, const RnBatching *batching, const RnSchema *schema,
                                    const RnSchema *counted, RnError *err);
bool rn_batch_rule_accepts(const RnBatchRule *rule, const RnRecord *record); /* by the length limits */
/* 1 without chunking. The keys must agree on the number. */
RN_MUST_USE bool rn_batch_rule_count_chunks(const RnBatchRule *rule, const RnRecord *record, int64_t *count,
                                            RnError *err);
/* A view of that chunk of the array, or the array itself if it is not chunked. */
RnArray rn_batch_rule_chunk(const RnBatchRule *rule, const RnNamedArray *entry, int64_t chunk);
/* Counts the chunk into a batch that has `count` sequences, unless it does not fit. It always fits an empty one. */
bool rn_batch_rule_admit(RnBatchRule *rule, const RnRecord *record, int64_t chunk, size_t count);
