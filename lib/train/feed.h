/* One epoch's training batches, shuffled in groups if `online_shuffle_batches` asks for it. */
#pragma once

#include "data/batcher.h"

typedef struct {
    RnDataset *dataset;
    RnBatching batching;
    int64_t shuffle_size; /* 1 or less: the batches keep their order */
    uint64_t seed;
} RnFeedSource;

typedef struct RnFeed RnFeed;

RN_MUST_USE RnFeed *rn_feed_start(const RnFeedSource *source, int64_t epoch, RnError *err);
/* The batch is valid until the next call. After the end, the end comes again. */
RN_MUST_USE RnNext rn_feed_next(RnFeed *feed, const RnBatch **batch, RnError *err);
int64_t rn_feed_dropped(const RnFeed *feed);
void rn_feed_free(RnFeed *feed); /* accepts NULL */

/* Folds the batch's tags and lengths into a number, by which a resumed run knows that it is given the same data. */
uint64_t rn_batch_fingerprint(uint64_t so_far, const RnBatch *batch);

/* A copy of a batch. A zeroed one is empty and ready. */
typedef struct {
    RN_LIST(RnRecord) records; /* the first `count` are in use; the others keep their memory */
    size_t count;
} RnHeldBatch;
RN_MUST_USE bool rn_held_batch_set(RnHeldBatch *held, const RnBatch *batch, RnError *err);
void rn_held_batch_free(RnHeldBatch *held);
