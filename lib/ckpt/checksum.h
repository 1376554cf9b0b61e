/* The checksum of rn-ckpt(5): a sum of XXH64 hashes, one for each tensor and text, so that their order is free. */
#pragma once

#include "tensor/record.h"

#define RN_CHECKSUM_KEY "rn.checksum"

typedef struct {
    uint64_t size, lanes[4];
    uint8_t rest[32];
} RnXxh64;

RnXxh64 rn_xxh64_start(void); /* with the seed 0 */
void rn_xxh64_add(RnXxh64 *state, const void *bytes, size_t size);
uint64_t rn_xxh64_result(const RnXxh64 *state);

/* A hash that is ready for the tensor's data. */
RnXxh64 rn_checksum_start_tensor(const RnNamedArray *tensor);
uint64_t rn_checksum_of_texts(const RnRecord *record);

typedef struct {
    char text[sizeof "xxh64:" + 16];
} RnChecksumText;
RnChecksumText rn_checksum_text(uint64_t sum);
