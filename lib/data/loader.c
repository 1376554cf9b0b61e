#include "data/loader.h"

#include <pthread.h>
#include <stdlib.h>

#include "data/nested.h"

typedef struct {
    RnRecord record;
    RnError error;
    bool done, ok;
} Slot;

/* Position p of the order goes through slots[p % slot_count]. */
struct RnLoader {
    const RnDataset *dataset;
    int64_t epoch;
    const RnSeqOrder *order;
    Slot *slots;
    size_t slot_count;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock;
    pthread_cond_t has_room, has_result;
    size_t claimed, loaded, taken;
    bool stopping;
};

/* Waking a thread costs as much as loading a light sequence, so each side waits for half of the slots. */
static bool has_results(const RnLoader *loader) {
    return loader->slots[loader->taken % loader->slot_count].done &&
           (loader->loaded - loader->taken >= loader->slot_count / 2 || loader->loaded == loader->order->count);
}

static void *work(void *argument) {
    RnLoader *loader = argument;
    RnBuffer scratch = {0};
    pthread_mutex_lock(&loader->lock);
    while (!loader->stopping && loader->claimed < loader->order->count) {
        if (loader->claimed == loader->taken + loader->slot_count) {
            pthread_cond_wait(&loader->has_room, &loader->lock);
            continue;
        }
        const size_t position = loader->claimed++;
        Slot *slot = &loader->slots[position % loader->slot_count];
        pthread_mutex_unlock(&loader->lock);
        slot->ok = rn_dataset_load(loader->dataset, loader->epoch, loader->order->items[position], &slot->record,
                                   &scratch, &slot->error);
        pthread_mutex_lock(&loader->lock);
        slot->done = true;
        loader->loaded++;
        if (has_results(loader))
            pthread_cond_signal(&loader->has_result);
    }
    pthread_mutex_unlock(&loader->lock);
    rn_buffer_free(&scratch);
    return NULL;
}

RnLoader *rn_loader_start(const RnDataset *dataset, int64_t epoch, const RnSeqOrder *order, size_t first, int threads,
                          size_t buffer_size) {
    RnLoader *loader = RN_NEW(RnLoader);
    *loader = (RnLoader){
        .dataset = dataset, .epoch = epoch, .order = order, .claimed = first, .loaded = first, .taken = first};
    loader->slot_count = RN_MIN((size_t)threads * buffer_size, order->count);
    loader->slots = rn_alloc(loader->slot_count, sizeof *loader->slots);
    loader->threads = rn_alloc((size_t)threads, sizeof *loader->threads);
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->has_room, NULL);
    pthread_cond_init(&loader->has_result, NULL);
    while (loader->thread_count < threads &&
           pthread_create(&loader->threads[loader->thread_count], NULL, work, loader) == 0)
        loader->thread_count++;
    if (loader->thread_count > 0)
        return loader;
    rn_loader_free(loader);
    return NULL;
}

bool rn_loader_next(RnLoader *loader, RnRecord *record, RnError *err) {
    pthread_mutex_lock(&loader->lock);
    Slot *slot = &loader->slots[loader->taken % loader->slot_count];
    while (!slot->done)
        pthread_cond_wait(&loader->has_result, &loader->lock);
    const bool ok = slot->ok;
    rn_record_swap(record, &slot->record);
    if (!ok)
        *err = slot->error;
    slot->done = false;
    loader->taken++;
    if (loader->claimed - loader->taken <= loader->slot_count / 2)
        pthread_cond_broadcast(&loader->has_room);
    pthread_mutex_unlock(&loader->lock);
    return ok;
}

void rn_loader_free(RnLoader *loader) {
    if (!loader)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->has_room);
    pthread_mutex_unlock(&loader->lock);
    for (int i = 0; i < loader->thread_count; i++)
        pthread_join(loader->threads[i], NULL);
    for (size_t i = 0; i < loader->slot_count; i++)
        rn_record_free(&loader->slots[i].record);
    pthread_cond_destroy(&loader->has_result);
    pthread_cond_destroy(&loader->has_room);
    pthread_mutex_destroy(&loader->lock);
    free(loader->threads);
    free(loader->slots);
    free(loader);
}
