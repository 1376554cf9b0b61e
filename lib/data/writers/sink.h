/* For the forms that are one run of bytes, sequence after sequence. Such a writer's struct begins with an RnSink. */
#pragma once

#include "base/file.h"
#include "data/writers/writer_type.h"

typedef struct {
    RnOutput *output;
    RnBuffer bytes; /* for the writer to fill */
    bool is_live;   /* someone may be waiting at the other end */
    double flushed_at;
} RnSink;

RN_MUST_USE bool rn_sink_open(RnSink *sink, const char *path, RnError *err);
RN_MUST_USE bool rn_sink_emit(RnSink *sink, RnError *err); /* writes the bytes and clears them */
bool rn_sink_flush(void *self, RnError *err);
bool rn_sink_commit(void *self, RnError *err);
void rn_sink_close(void *self);

/* Appends an array as JSON's nested lists. After `limit` numbers, if that is not 0, it ends with "...". */
void rn_write_nested_lists(RnBuffer *out, const RnArray *array, int64_t limit);
void rn_write_element(RnBuffer *out, const RnArray *array, int64_t index);
