/* Bytes that wait in a nameless file until their total size is known. A zeroed RnSpool is closed. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
    FILE *file;
    const char *name; /* of the output, for messages */
    size_t size;
    void *mapping;
} RnSpool;

/* The file lies in the folder of `beside`, since the result needs the room there anyway. `name` is borrowed. */
RN_MUST_USE bool rn_spool_open(RnSpool *spool, const char *beside, const char *name, RnError *err);
RN_MUST_USE bool rn_spool_add(RnSpool *spool, const void *bytes, size_t size, RnError *err);
/* All of it, valid until the spool is closed. */
RN_MUST_USE const char *rn_spool_map(RnSpool *spool, RnError *err);
RN_MUST_USE bool rn_spool_copy(RnSpool *spool, int descriptor, uint64_t offset, RnError *err);
void rn_spool_close(RnSpool *spool);
