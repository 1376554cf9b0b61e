/* Datasets, for those who read them. rn-dataset(5) lists the classes; dataset_type.h is for those who add one. */
#pragma once

#include "tensor/schema.h"

typedef struct RnDataset RnDataset;

/* What the caller knows and a dataset's own options may not say. All of it may be zero. */
typedef struct {
    /* What the model takes. Audio is resampled to its sampling_rate, and a table without `targets` encodes its text
     * with the vocabulary of the key `classes`. */
    const RnSchema *expected;
    bool make_vocab;      /* text with no vocabulary from anywhere gets one of its characters, with label 0 kept free */
    bool tags_and_text;   /* only tags and texts will be read, so audio need not be opened */
    const char *ordering; /* the default of seq_ordering, if not "default" */
    bool is_evaluation;   /* RETURNN's defaults for dev and eval sets: no partitions, a fixed seed */
    int64_t random_seed_offset;       /* for a dataset that sets none: a parent's, or a rank's */
    int64_t shard_index, shard_count; /* read only this share */
    int threads;                      /* for decoding ahead; 0 means none */
} RnDatasetContext;

/* spec is a dict with a "class", or a string as for rn_dataset_open_argument. Neither it nor context is kept. */
RN_MUST_USE RnDataset *rn_dataset_open(const RnValue *spec, const RnDatasetContext *context, RnError *err);
/* A DATASET of the command line: NULL or "-", a data file or folder, a dict literal, a file of one, or CONFIG:KEY. */
RN_MUST_USE RnDataset *rn_dataset_open_argument(const char *argument, const RnDatasetContext *context, RnError *err);
const RnSchema *rn_dataset_schema(const RnDataset *dataset);

/* Epochs count from 1. A pipe gives only one. */
RN_MUST_USE bool rn_dataset_begin_epoch(RnDataset *dataset, int64_t epoch, RnError *err);
int64_t rn_dataset_epoch_size(const RnDataset *dataset); /* sequences in this epoch; -1 if unknown */
/* Clears the record and fills it with the next sequence, which has a tag and has been checked against the schema. */
RN_MUST_USE RnNext rn_dataset_next(RnDataset *dataset, RnRecord *record, RnError *err);
void rn_dataset_close(RnDataset *dataset); /* accepts NULL */
