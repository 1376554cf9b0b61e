/* Growing bytes, always followed by a NUL once anything was added. A zeroed RnBuffer is empty and ready. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

typedef struct {
    char *data;
    size_t size, capacity;
} RnBuffer;

void rn_buffer_add(RnBuffer *buffer, const void *bytes, size_t size);
void rn_buffer_add_text(RnBuffer *buffer, const char *text);
void rn_buffer_add_char(RnBuffer *buffer, char c);
void rn_buffer_format(RnBuffer *buffer, const char *format, ...) RN_PRINTF(2, 3);
void rn_buffer_vformat(RnBuffer *buffer, const char *format, va_list arguments) RN_PRINTF(2, 0);
/* Makes room for `more` bytes after size. */
RN_MUST_USE bool rn_buffer_reserve(RnBuffer *buffer, size_t more, RnError *err);
const char *rn_buffer_text(const RnBuffer *buffer); /* never NULL */
void rn_buffer_clear(RnBuffer *buffer);
void rn_buffer_free(RnBuffer *buffer);
