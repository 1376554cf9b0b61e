#include "base/log.h"

#include "base/buffer.h"

#include <pthread.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static RnLogSink *current_sink;
static void *current_context;

void rn_log_set_sink(RnLogSink *sink, void *context) {
    pthread_mutex_lock(&lock);
    current_sink = sink;
    current_context = context;
    pthread_mutex_unlock(&lock);
}

void rn_log(RnLogLevel level, const char *format, ...) {
    RnBuffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    rn_buffer_vformat(&line, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    if (current_sink)
        current_sink(current_context, level, line.data);
    pthread_mutex_unlock(&lock);
    rn_buffer_free(&line);
}

double rn_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
