/* What the nodes without parameters share. */
#pragma once

#include "nn/module.h"

#define RN_AXIS_HELP "\"time\", \"feature\" or the number of a static axis"
enum { RN_MAX_PADDING = 1 << 20 };

/* Both are false after any failure. */
bool rn_build_expect_sources(RnBuild *build, size_t count);
bool rn_build_expect_floats(RnBuild *build); /* of all the sources */
/* The sources' varying axes together, and their static ones broadcast. */
RnShape rn_build_broadcast_sources(RnBuild *build);
/* The sources, each repeated over the others' varying axes. */
RnTensor **rn_call_aligned_sources(const RnCall *call);

typedef struct {
    int at[RN_MAX_STATIC_AXES + 1];
    int count;
} RnAxisList;
/* An option that names one axis of the input, or a list of different ones. */
RnAxisList rn_build_axes(RnBuild *build, const RnValue *option, const char *fallback);
/* For a result that has no time axis left, or of a lattice only its labels. */
void rn_build_drop_time(RnBuild *build);
/* The output gets a new static axis. */
void rn_build_insert_axis(RnBuild *build, int axis, int64_t size);
/* Labels can be padded with any label, and then have that class too. */
void rn_build_check_filler(RnBuild *build, const char *option, double value);
