/* Sequence tags in little memory: a compressed list, and an index that finds a tag without holding any. */
#pragma once

#include "base/memory.h"
#include "base/value.h"

/* A zeroed RnTagList is empty and ready. Reading it is thread-safe. */
typedef struct {
    RnBuffer bytes, last;
    RN_LIST(size_t) blocks;
    int64_t count;
} RnTagList;

void rn_tag_list_add(RnTagList *list, const char *tag, size_t size);       /* the tag ends at a NUL, if it has one */
void rn_tag_list_get(const RnTagList *list, int64_t index, RnBuffer *tag); /* appends */
/* Adds a list of strings. */
RN_MUST_USE bool rn_tag_list_read(RnTagList *list, const RnValue *tags, RnError *err);
/* Adds a file's lines, or the pickled list of a .pkl file. Both may be gzipped. */
RN_MUST_USE bool rn_tag_list_load(RnTagList *list, const char *path, RnError *err);
bool rn_is_pickle_name(const char *path);
void rn_tag_list_free(RnTagList *list);

/* Anything that has tags by number. */
typedef struct {
    const void *self;
    int64_t count;
    bool (*tag)(const void *self, int64_t index, RnBuffer *tag, RnError *err);
} RnTagSource;
RnTagSource rn_tag_list_source(const RnTagList *list);

typedef struct {
    RnTagSource source;
    uint64_t *slots;
    size_t capacity;
} RnTagIndex;

RN_MUST_USE bool rn_tag_index_build(RnTagIndex *index, RnTagSource source, RnError *err);
/* Sets *found to the last sequence with that tag, or to -1. Thread-safe, with a scratch buffer for each thread. */
RN_MUST_USE bool rn_tag_index_find(const RnTagIndex *index, const char *tag, RnBuffer *scratch, int64_t *found,
                                   RnError *err);
/* Reads a file that holds a dict from tags to lengths into lengths[sequence]; with a key, each length is a dict's
 * entry. Only the last sequence of each tag is set, and those that the file lacks are left alone. */
RN_MUST_USE bool rn_tag_index_load_lengths(const RnTagIndex *index, const char *path, const char *key, double *lengths,
                                           RnError *err);
void rn_tag_index_free(RnTagIndex *index);
