/* Finding the name that was meant: `RnNearest nearest = {.wanted = name};` then offer every valid name. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *wanted;
    const char *best; /* borrowed; NULL before the first offer */
    int distance;     /* edits from wanted to best; a swap of neighbours or a change of case is one */
} RnNearest;

void rn_nearest_offer(RnNearest *nearest, const char *candidate);
bool rn_nearest_is_close(const RnNearest *nearest); /* close enough to be a slip of the keys */
/* Fails with: unknown WHAT "wanted"; did you mean "best"? */
bool rn_fail_unknown(RnError *err, const char *what, const RnNearest *nearest);
