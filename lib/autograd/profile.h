/* Time and work of every kernel call, by node and by kernel. Profiling waits for the device after each call. */
#pragma once

#include "base/buffer.h"

typedef struct RnProfile RnProfile;

RnProfile *rn_profile_new(void);
/* Both names must outlive the profile. */
void rn_profile_add(RnProfile *profile, const char *node, const char *kernel, double seconds, double flops);
/* Appends two tables, largest cost first. What is left of `wall_seconds` is shown as spent outside kernels. */
void rn_profile_report(const RnProfile *profile, double wall_seconds, RnBuffer *out);
void rn_profile_free(RnProfile *profile); /* accepts NULL */
