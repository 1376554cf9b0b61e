#include "base/buffer.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

bool rn_buffer_reserve(RnBuffer *buffer, size_t more, RnError *err) {
    if (more < buffer->capacity - buffer->size)
        return true;
    if (more > PTRDIFF_MAX - buffer->size)
        return rn_fail_memory(err, more, 1);
    size_t capacity = RN_MAX(buffer->size + more + 1, RN_MAX(2 * buffer->capacity, 64));
    char *data = rn_try_realloc(buffer->data, capacity, 1, err);
    if (!data)
        return false;
    data[buffer->size] = '\0';
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

static void reserve_or_abort(RnBuffer *buffer, size_t more) {
    RnError err;
    if (!rn_buffer_reserve(buffer, more, &err))
        rn_abort_for_memory(&err);
}

void rn_buffer_add(RnBuffer *buffer, const void *bytes, size_t size) {
    if (size >= buffer->capacity - buffer->size)
        reserve_or_abort(buffer, size);
    if (size)
        memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void rn_buffer_add_text(RnBuffer *buffer, const char *text) {
    rn_buffer_add(buffer, text, strlen(text));
}

void rn_buffer_add_char(RnBuffer *buffer, char c) {
    if (buffer->capacity - buffer->size < 2)
        reserve_or_abort(buffer, 1);
    buffer->data[buffer->size++] = c;
    buffer->data[buffer->size] = '\0';
}

void rn_buffer_vformat(RnBuffer *buffer, const char *format, va_list arguments) {
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int result = vsnprintf(small, sizeof small, format, arguments);
    size_t size = result < 0 ? 0 : (size_t)result;
    if (size < sizeof small) {
        rn_buffer_add(buffer, small, size);
    } else {
        reserve_or_abort(buffer, size);
        vsnprintf(buffer->data + buffer->size, size + 1, format, again);
        buffer->size += size;
    }
    va_end(again);
}

void rn_buffer_format(RnBuffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    rn_buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

const char *rn_buffer_text(const RnBuffer *buffer) {
    return buffer->data ? buffer->data : "";
}

void rn_buffer_clear(RnBuffer *buffer) {
    buffer->size = 0;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void rn_buffer_free(RnBuffer *buffer) {
    free(buffer->data);
    *buffer = (RnBuffer){0};
}
