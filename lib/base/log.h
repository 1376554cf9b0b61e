/* Messages for people. The library says nothing until the program supplies a sink. Thread-safe. */
#pragma once

#include "base/error.h"

typedef enum { RN_LOG_WARNING, RN_LOG_INFO, RN_LOG_DEBUG } RnLogLevel;
typedef void RnLogSink(void *context, RnLogLevel level, const char *line);

void rn_log_set_sink(RnLogSink *sink, void *context);
void rn_log(RnLogLevel level, const char *format, ...) RN_PRINTF(2, 3);

/* Seconds on a clock that never goes back. */
double rn_seconds(void);
