#include "base/memory.h"

#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

bool rn_fail_memory(RnError *err, size_t count, size_t size) {
    return rn_fail_as(err, RN_ERROR_MEMORY, "out of memory: cannot allocate %.0f bytes", (double)count * (double)size);
}

void rn_abort_for_memory(const RnError *err) {
    fprintf(stderr, "rn: %s\n", err->message);
    abort();
}

void *rn_try_realloc(void *memory, size_t count, size_t size, RnError *err) {
    size_t bytes;
    bool sane = !__builtin_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX;
    void *result = sane ? realloc(memory, RN_MAX(bytes, 1)) : NULL;
    if (!result)
        rn_fail_memory(err, count, size);
    return result;
}

void *rn_try_alloc(size_t count, size_t size, RnError *err) {
    return rn_try_realloc(NULL, count, size, err);
}

void *rn_alloc(size_t count, size_t size) {
    void *memory = calloc(RN_MAX(count, 1), RN_MAX(size, 1));
    if (!memory) {
        RnError err;
        rn_fail_memory(&err, count, size);
        rn_abort_for_memory(&err);
    }
    return memory;
}

void *rn_realloc(void *memory, size_t count, size_t size) {
    RnError err;
    void *result = rn_try_realloc(memory, count, size, &err);
    if (!result)
        rn_abort_for_memory(&err);
    return result;
}

char *rn_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(rn_realloc(NULL, size, 1), text, size);
}

char *rn_format(const char *format, ...) {
    RnBuffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    rn_buffer_vformat(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

void *rn_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity)
        return items;
    *capacity = RN_MAX(needed, RN_MAX(2 * *capacity, 8));
    return rn_realloc(items, *capacity, size);
}
