/* Python pickles, parsed as data. Nothing that a pickle names is ever called. */
#pragma once

#include "base/value.h"

/* A file, perhaps gzipped, that holds one pickle of plain values. Other objects become opaque values. */
RN_MUST_USE const RnValue *rn_pickle_load(RnArena *arena, const char *path, RnError *err);
