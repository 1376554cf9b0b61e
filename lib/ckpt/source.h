/* Checkpoints one tensor at a time, for work that must not hold a whole model in memory. */
#pragma once

#include "ckpt/ckpt.h"

typedef struct {
    bool (*take)(void *context, const void *bytes, size_t size, RnError *err);
    void *context;
} RnCkptSink;

/* Where a tensor's data lies in one run, in an open file. */
typedef struct {
    int descriptor;
    uint64_t start;
} RnCkptPlace;

typedef struct {
    const RnRecord *layout; /* names, dtypes, shapes and texts; the data is not to be used */
    /* Gives a tensor's data to the sink, in order and in pieces of whole elements, which need not be aligned. */
    bool (*stream)(void *context, size_t tensor, RnCkptSink sink, RnError *err);
    /* Says whether all that was streamed can be trusted. May be NULL. */
    bool (*verify)(void *context, RnError *err);
    void *context;
    bool is_concurrent; /* several threads may stream different tensors at once */
    /* May be NULL. The tensors that it finds are all in one file, and are streamed in whole 4 KiB up to
     * their last piece. */
    bool (*locate)(void *context, size_t tensor, RnCkptPlace *place);
} RnCkptSource;

/* Like rn_ckpt_open, but reads no data yet. "-" is standard input. */
RN_MUST_USE RnCkpt *rn_ckpt_open_lazily(const char *name, const char *key, RnError *err);
/* Tensors of a kind that rn lacks, such as float8 or sparse ones, make the other ways of opening fail. */
typedef struct {
    const char *name, *reason;
} RnUnreadableTensor;
/* rn_ckpt_open_lazily() and rn_ckpt_open() for a caller that picks tensors. The contents lack the unreadable ones. */
RN_MUST_USE RnCkpt *rn_ckpt_open_readable_lazily(const char *name, const char *key, RnError *err);
RN_MUST_USE RnCkpt *rn_ckpt_open_readable(const char *name, const char *key, RnError *err);
const RnUnreadableTensor *rn_ckpt_unreadable(const RnCkpt *ckpt, size_t *count);
/* Lets this run replace the checkpoint's files. An RN_ERROR_USAGE if they hold more than its contents. */
RN_MUST_USE bool rn_ckpt_allow_replacing(const RnCkpt *ckpt, RnError *err);
void rn_ckpt_ignore_checksum(RnCkpt *ckpt);
const char *rn_ckpt_name(const RnCkpt *ckpt); /* the file's */
/* Here, as in the contents, int8 tensors with scales are float32. In the second they are as in the file. */
RnCkptSource rn_ckpt_source(RnCkpt *ckpt);
RnCkptSource rn_ckpt_stored_source(RnCkpt *ckpt);
/* For arrays in host memory. */
RnCkptSource rn_record_source(const RnRecord *record);

RN_MUST_USE bool rn_ckpt_source_copy(const RnCkptSource *source, size_t tensor, void *to, RnError *err);
RN_MUST_USE bool rn_ckpt_source_read(const RnCkptSource *source, size_t tensor, RnArena *arena, RnArray *array,
                                     RnError *err);
RN_MUST_USE bool rn_ckpt_source_verify(const RnCkptSource *source, RnError *err);
/* rn_ckpt_save for a source, which is verified before the file appears. With a shard size in bytes, or a path that
 * ends in ".index.json", it writes safetensors in shards. */
RN_MUST_USE bool rn_ckpt_source_save(const RnCkptSource *source, const char *path, uint64_t shard_size, RnError *err);

/* Calls `visit` with the numbers of a tensor as doubles, a block at a time. `first` counts those before the block. */
enum { RN_NUMBER_BLOCK = 1024 };
typedef void RnNumberVisitor(void *context, const double *numbers, size_t count, size_t first);
RN_MUST_USE bool rn_ckpt_source_numbers(const RnCkptSource *source, size_t tensor, RnNumberVisitor *visit,
                                        void *context, RnError *err);
