/* Sizes in bytes as people write them. */
#pragma once

#include "base/error.h"

/* "500", "1.5G" or "2 GiB". K, M, G and T are powers of 1024, and KB, MB, GB and TB powers of 1000. */
RN_MUST_USE bool rn_size_parse(const char *text, uint64_t *bytes, RnError *err);

typedef struct {
    char text[24];
} RnSizeText;
RnSizeText rn_size_text(uint64_t bytes); /* "1.5 GiB" */
