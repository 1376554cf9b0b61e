/* UTF-8, one character at a time. */
#pragma once

#include "base/buffer.h"

void rn_utf8_add(RnBuffer *out, uint32_t code_point);
/* The size of the well-formed character that the text starts with, or 0. */
size_t rn_utf8_character_size(const char *text, size_t size);
bool rn_utf8_is_valid(const char *text, size_t size);
/* What two UTF-16 units stand for, or 0 if they are no surrogate pair. */
uint32_t rn_utf16_pair(uint32_t high, uint32_t low);
