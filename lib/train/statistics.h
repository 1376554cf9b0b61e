/* A spare copy of running statistics, for training that goes on after a loss that is not finite. The optimizer can
 * skip its update, but by then the forward pass has moved the statistics. A zeroed RnStatistics guards nothing. */
#pragma once

#include "nn/params.h"

typedef struct {
    RnParams *params;
    float *spare;
    size_t size;
    bool is_spoilt;
} RnStatistics;

RN_MUST_USE bool rn_statistics_guard(RnStatistics *statistics, RnParams *params, RnError *err);
/* Puts the copy back if the statistics are spoilt, and else renews it. */
void rn_statistics_settle(RnStatistics *statistics);
void rn_statistics_free(RnStatistics *statistics);
