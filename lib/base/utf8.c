#include "base/utf8.h"

void rn_utf8_add(RnBuffer *out, uint32_t code_point) {
    static const uint8_t lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    rn_buffer_add_char(out, (char)(lead[following] | code_point >> 6 * following));
    while (following--)
        rn_buffer_add_char(out, (char)(0x80 | (code_point >> 6 * following & 0x3F)));
}

size_t rn_utf8_character_size(const char *text, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (!size || bytes[0] < 0x80)
        return size > 0;
    size_t needed = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || size < needed)
        return 0;
    uint32_t code_point = bytes[0] & 0x7Fu >> needed;
    for (size_t i = 1; i < needed; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code_point = code_point << 6 | (bytes[i] & 0x3Fu);
    }
    bool surrogate = code_point >= 0xD800 && code_point < 0xE000;
    return code_point < smallest[needed] || code_point > 0x10FFFF || surrogate ? 0 : needed;
}

bool rn_utf8_is_valid(const char *text, size_t size) {
    for (size_t at = 0, step; at < size; at += step)
        if (!(step = rn_utf8_character_size(text + at, size - at)))
            return false;
    return true;
}

uint32_t rn_utf16_pair(uint32_t high, uint32_t low) {
    if (high < 0xD800 || high >= 0xDC00 || low < 0xDC00 || low >= 0xE000)
        return 0;
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}
