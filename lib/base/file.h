/* Files. Every error names the path. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

/* A config's `cf(path)` gives this prefix and the path, which datasets resolve when they open the file. */
#define RN_CACHED_PREFIX "cf:"

bool rn_file_exists(const char *path);
/* Lets the system use the memory that caches the file for something else. Accepts NULL. */
void rn_file_uncache(const char *path);
/* Appends the file's bytes as they are. "-" is standard input. */
RN_MUST_USE bool rn_file_read(const char *path, RnBuffer *into, RnError *err);
/* Appends what the descriptor gives until its end. `name` is for messages. */
RN_MUST_USE bool rn_descriptor_read(int descriptor, const char *name, RnBuffer *into, RnError *err);
/* Exactly `size` bytes from an offset. The error leaves naming the file to the caller. */
RN_MUST_USE bool rn_descriptor_read_at(int descriptor, uint64_t offset, void *bytes, size_t size, RnError *err);
RN_MUST_USE bool rn_descriptor_write(int descriptor, const char *name, const void *bytes, size_t size, RnError *err);
RN_MUST_USE bool rn_make_parent_folders(const char *path, RnError *err);

/* A file mapped for reading. */
typedef struct {
    const uint8_t *data;
    size_t size;
} RnMapping;
RN_MUST_USE bool rn_mapping_open(RnMapping *mapping, const char *path, RnError *err);
void rn_mapping_close(RnMapping *mapping);

/* Buffered output that appears whole or not at all: it is written beside the path, flushed and renamed.
 * NULL and "-" are standard output; a device or a named pipe is written in place. Missing folders are made. */
typedef struct RnOutput RnOutput;
RN_MUST_USE RnOutput *rn_output_open(const char *path, RnError *err);
RN_MUST_USE bool rn_output_write(RnOutput *output, const void *bytes, size_t size, RnError *err);
RN_MUST_USE bool rn_output_flush(RnOutput *output, RnError *err);
/* Replaces bytes that were written earlier. Only for an output that is not written in place. */
bool rn_output_can_patch(const RnOutput *output);
RN_MUST_USE bool rn_output_patch(RnOutput *output, uint64_t offset, const void *bytes, size_t size, RnError *err);
/* Where the bytes go until the commit, for a library that wants to write a path itself. NULL if written in place. */
const char *rn_output_temporary_path(RnOutput *output);
/* Both free the output. A failed commit leaves the path as it was. */
RN_MUST_USE bool rn_output_commit(RnOutput *output, RnError *err);
void rn_output_abandon(RnOutput *output); /* accepts NULL */
RN_MUST_USE bool rn_file_write(const char *path, const void *bytes, size_t size, RnError *err);

const char *rn_path_name(const char *path); /* the part after the last slash */
char *rn_path_folder(RnArena *arena, const char *path);
char *rn_path_join(RnArena *arena, const char *folder, const char *path); /* an absolute path stays as it is */
bool rn_has_suffix(const char *text, const char *suffix);
bool rn_has_prefix(const char *text, const char *prefix);
