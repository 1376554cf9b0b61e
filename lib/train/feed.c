#include "train/feed.h"

#include "base/map.h"
#include "kernel/random.h"

#include <stdlib.h>
#include <string.h>

struct RnFeed {
    RnBatcher *batcher;
    bool ended;
    size_t shuffle_size;
    uint64_t key;
    RN_LIST(RnHeldBatch) held;
    RN_LIST(double) progress; /* in the order of reading, so that it never falls */
    size_t next;
    RnBatch current;
};

RnFeed *rn_feed_start(const RnFeedSource *source, int64_t epoch, RnError *err) {
    RnBatcher *batcher = rn_batcher_start(source->dataset, epoch, &source->batching, NULL, err);
    if (!batcher)
        return NULL;
    RnFeed *feed = RN_NEW(RnFeed);
    feed->batcher = batcher;
    feed->shuffle_size = (size_t)RN_MAX(source->shuffle_size, 1);
    feed->key = rn_random_fold(source->seed, (uint64_t)epoch);
    return feed;
}

static RnNext read_batch(RnFeed *feed, const RnBatch **batch, RnError *err) {
    const RnNext next = feed->ended ? RN_NEXT_END : rn_batcher_next(feed->batcher, batch, err);
    feed->ended = next == RN_NEXT_END;
    return next;
}

bool rn_held_batch_set(RnHeldBatch *held, const RnBatch *batch, RnError *err) {
    while (held->records.count < batch->count)
        RN_PUSH(&held->records, (RnRecord){0});
    for (held->count = 0; held->count < batch->count; held->count++)
        if (!rn_record_copy(&held->records.items[held->count], &batch->records[held->count], err))
            return false;
    return true;
}

void rn_held_batch_free(RnHeldBatch *held) {
    for (size_t i = 0; i < held->records.count; i++)
        rn_record_free(&held->records.items[i]);
    free(held->records.items);
}

static bool refill(RnFeed *feed, RnError *err) {
    feed->next = feed->progress.count = 0;
    for (size_t i = 0; i < feed->shuffle_size; i++) {
        const RnBatch *batch;
        const RnNext next = read_batch(feed, &batch, err);
        if (next != RN_NEXT_ITEM)
            return next == RN_NEXT_END;
        if (feed->held.count == i)
            RN_PUSH(&feed->held, (RnHeldBatch){0});
        RnHeldBatch fresh = feed->held.items[i];
        const bool ok = rn_held_batch_set(&fresh, batch, err);
        feed->key = rn_random_fold(feed->key, i);
        const size_t place = feed->key % (i + 1); /* Fisher and Yates, from the inside out */
        feed->held.items[i] = feed->held.items[place];
        feed->held.items[place] = fresh;
        if (!ok)
            return false;
        RN_PUSH(&feed->progress, batch->progress);
    }
    return true;
}

RnNext rn_feed_next(RnFeed *feed, const RnBatch **batch, RnError *err) {
    if (feed->shuffle_size == 1)
        return read_batch(feed, batch, err);
    if (feed->next == feed->progress.count && !refill(feed, err))
        return RN_NEXT_ERROR;
    if (!feed->progress.count)
        return RN_NEXT_END;
    const RnHeldBatch *held = &feed->held.items[feed->next];
    feed->current =
        (RnBatch){.records = held->records.items, .count = held->count, .progress = feed->progress.items[feed->next++]};
    *batch = &feed->current;
    return RN_NEXT_ITEM;
}

int64_t rn_feed_dropped(const RnFeed *feed) {
    return rn_batcher_dropped(feed->batcher);
}

void rn_feed_free(RnFeed *feed) {
    if (!feed)
        return;
    rn_batcher_free(feed->batcher);
    for (size_t i = 0; i < feed->held.count; i++)
        rn_held_batch_free(&feed->held.items[i]);
    free(feed->held.items);
    free(feed->progress.items);
    free(feed);
}

uint64_t rn_batch_fingerprint(uint64_t so_far, const RnBatch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        const RnRecord *record = &batch->records[i];
        so_far = rn_random_fold(so_far, record->tag ? rn_hash(record->tag, strlen(record->tag)) : 0);
        for (size_t k = 0; k < record->arrays.count; k++)
            so_far = rn_random_fold(so_far, (uint64_t)rn_array_count(&record->arrays.items[k].array));
    }
    return rn_random_fold(so_far, batch->count);
}
