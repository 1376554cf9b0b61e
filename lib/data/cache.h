/* The file cache: local copies of files on slow disks. rn-cache(1) describes its rules. */
#pragma once

#include "base/error.h"

typedef struct RnCachedFile RnCachedFile;

/* Copies the file into the default cache, unless it is there, and keeps it from eviction until it is released.
 * Never fails: on any error it warns and stands for the original. Thread-safe. */
RnCachedFile *rn_cache_acquire(const char *path);
const char *rn_cached_file_path(const RnCachedFile *file);
void rn_cache_release(RnCachedFile *file); /* accepts NULL */
