/* Looking a dataset over: statistics, and a list of its faults. */
#pragma once

#include "data/dataset.h"

/* Counts, hours, a histogram of lengths, and each feature's mean and deviation. */
typedef struct RnStats RnStats;
RnStats *rn_stats_new(const RnSchema *schema); /* borrows the schema */
RN_MUST_USE bool rn_stats_add(RnStats *stats, const RnRecord *record, RnError *err);
void rn_stats_write(const RnStats *stats, RnBuffer *out); /* as a Python dict, with comments */
void rn_stats_free(RnStats *stats);                       /* accepts NULL */

typedef struct {
    int64_t sequences, faults, warnings;
} RnCheckResult;

/* Reads all of a dataset, and reports each fault and warning as it is found. Fails only if it cannot be opened. */
typedef void RnCheckReport(void *listener, bool is_fault, const char *message);
RN_MUST_USE bool rn_dataset_check(const char *argument, const RnDatasetContext *context, int64_t epoch,
                                  RnCheckReport *report, void *listener, RnCheckResult *result, RnError *err);
