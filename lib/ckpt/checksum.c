#include "ckpt/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* XXH64 is here rather than in a library because every build must be able to check every checkpoint. */
static const uint64_t P1 = 0x9E3779B185EBCA87u, P2 = 0xC2B2AE3D27D4EB4Fu, P3 = 0x165667B19E3779F9u,
                      P4 = 0x85EBCA77C2B2AE63u, P5 = 0x27D4EB2F165667C5u;
enum { STRIPE = 32 };

static uint64_t rotate(uint64_t bits, int by) {
    return bits << by | bits >> (64 - by);
}

static uint64_t load(const uint8_t *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static uint64_t absorb(uint64_t lane, uint64_t word) {
    return rotate(lane + word * P2, 31) * P1;
}

static void absorb_stripes(uint64_t lanes[4], const uint8_t *bytes, size_t count) {
    uint64_t a = lanes[0], b = lanes[1], c = lanes[2], d = lanes[3];
    for (; count--; bytes += STRIPE) {
        a = absorb(a, load(bytes, 8));
        b = absorb(b, load(bytes + 8, 8));
        c = absorb(c, load(bytes + 16, 8));
        d = absorb(d, load(bytes + 24, 8));
    }
    lanes[0] = a, lanes[1] = b, lanes[2] = c, lanes[3] = d;
}

RnXxh64 rn_xxh64_start(void) {
    return (RnXxh64){.lanes = {P1 + P2, P2, 0, -P1}};
}

void rn_xxh64_add(RnXxh64 *state, const void *bytes, size_t size) {
    const uint8_t *at = bytes;
    size_t held = state->size % STRIPE, joined = held ? RN_MIN(size, STRIPE - held) : 0;
    state->size += size;
    memcpy(state->rest + held, at, joined);
    absorb_stripes(state->lanes, state->rest, held + joined == STRIPE);
    size -= joined;
    absorb_stripes(state->lanes, at + joined, size / STRIPE);
    memcpy(state->rest, at + joined + size - size % STRIPE, size % STRIPE);
}

uint64_t rn_xxh64_result(const RnXxh64 *state) {
    const uint64_t *lanes = state->lanes;
    uint64_t hash = P5;
    if (state->size >= STRIPE) {
        hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
        for (int i = 0; i < 4; i++)
            hash = (hash ^ absorb(0, lanes[i])) * P1 + P4;
    }
    hash += state->size;
    const uint8_t *at = state->rest, *end = at + state->size % STRIPE;
    for (; end - at >= 8; at += 8)
        hash = rotate(hash ^ absorb(0, load(at, 8)), 27) * P1 + P4;
    for (; end - at >= 4; at += 4)
        hash = rotate(hash ^ load(at, 4) * P1, 23) * P2 + P3;
    for (; at < end; at++)
        hash = rotate(hash ^ *at * P5, 11) * P1;
    hash = (hash ^ hash >> 33) * P2;
    hash = (hash ^ hash >> 29) * P3;
    return hash ^ hash >> 32;
}

static void add_field(RnXxh64 *state, const char *text) {
    rn_xxh64_add(state, text, strlen(text) + 1);
}

RnXxh64 rn_checksum_start_tensor(const RnNamedArray *tensor) {
    RnXxh64 state = rn_xxh64_start();
    add_field(&state, tensor->name);
    add_field(&state, rn_dtype_safetensors_name(tensor->array.dtype));
    add_field(&state, rn_shape_text(tensor->array.shape, tensor->array.ndim).text);
    return state;
}

uint64_t rn_checksum_of_texts(const RnRecord *record) {
    uint64_t sum = 0;
    for (size_t i = 0; i < record->texts.count; i++) {
        const RnNamedText *text = &record->texts.items[i];
        RnXxh64 state = rn_xxh64_start();
        add_field(&state, text->name);
        rn_xxh64_add(&state, text->text, text->size);
        sum += strcmp(text->name, RN_CHECKSUM_KEY) ? rn_xxh64_result(&state) : 0;
    }
    return sum;
}

RnChecksumText rn_checksum_text(uint64_t sum) {
    RnChecksumText result;
    snprintf(result.text, sizeof result.text, "xxh64:%016" PRIx64, sum);
    return result;
}
