/* What a checkpoint format provides. A new one is a file and a row in ckpt.c. Internal to lib/ckpt. */
#pragma once

#include "base/map.h"
#include "ckpt/int8.h"
#include "format/zip.h"

/* What has been learnt about a file before a format is chosen. */
typedef struct {
    const char *path; /* to open; the checkpoint's name is for messages */
    RnMapping bytes;
    RnZip *zip; /* NULL unless it is one */
} RnCkptFile;

typedef struct {
    const char *key;
    bool optimizer;
    const RnRecord *model; /* of an optimizer's state; may be NULL */
    const RnValue *order;  /* likewise: the names of its parameters */
    bool is_shard;
} RnCkptRequest;

typedef struct {
    const char *extensions[5]; /* ends with NULL */
    bool (*recognise)(const RnCkptFile *file);
    size_t state_size;
    /* Fills in the contents, without data. Errors of these four do not name the file. */
    bool (*open)(RnCkpt *ckpt, const RnCkptFile *file, const RnCkptRequest *request, RnError *err);
    bool (*stream)(RnCkpt *ckpt, size_t tensor, RnCkptSink sink, RnError *err);
    bool (*verify)(RnCkpt *ckpt, RnError *err); /* may be NULL */
    void (*close)(RnCkpt *ckpt);                /* may be NULL; follows a failed open too */
    bool (*save)(const RnCkptSource *source, const char *path, RnError *err);
    bool is_concurrent;                                      /* as in RnCkptSource */
    uint64_t (*start_of)(const RnCkpt *ckpt, size_t tensor); /* may be NULL: where its data lies in the file */
} RnCkptFormat;

extern const RnCkptFormat rn_ckpt_format_safetensors, rn_ckpt_format_sharded, rn_ckpt_format_torch, rn_ckpt_format_npz;

struct RnCkpt {
    const char *name;
    const RnCkptFormat *format;
    void *state; /* the format's own; zeroed at first */
    int descriptor;
    RnZip *zip;
    RnRecord contents; /* as they are stored */
    RnInt8View floats; /* what callers see of them if `has_int8` */
    bool has_int8;
    RnMap places; /* of the tensors that rn_ckpt_add has added, by name; -1 for one that is unreadable */
    RN_LIST(RnUnreadableTensor) unreadable;
    RN_LIST(RnCkpt *) shards;
    const char *left_out; /* the first thing in the file that the contents lack, or NULL */
    RnArena arena;
    bool unchecked;
};

RN_MUST_USE RnCkpt *rn_ckpt_open_as(const char *name, const RnCkptRequest *request, RnError *err);
/* Refuses a name that is taken. */
RN_MUST_USE bool rn_ckpt_add(RnCkpt *ckpt, const char *name, RnArray array, RnError *err);
RN_MUST_USE bool rn_ckpt_add_unreadable(RnCkpt *ckpt, const char *name, const char *reason, RnError *err);
void rn_ckpt_leave_out(RnCkpt *ckpt, const char *kind, const char *name); /* as in "the entry", "optimizer" */

enum { RN_CKPT_PIECE_SIZE = 256 << 10 }; /* stays in the cache from reading through hashing to writing */
#define RN_CKPT_INDEX_SUFFIX ".index.json"
#define RN_CKPT_SHARD_CHECKSUMS_KEY                                                                                    \
    "rn.checksums" /* by file: shards of different saves must not pass for one checkpoint */

/* Writes a range of the tensors with all of the texts, and gives their checksum. */
RN_MUST_USE bool rn_ckpt_write_safetensors(const RnCkptSource *source, size_t first, size_t count, RnOutput *output,
                                           uint64_t *checksum, RnError *err);
RN_MUST_USE bool rn_ckpt_save_shards(const RnCkptSource *source, const char *index_path, uint64_t shard_size,
                                     RnError *err);
