/* One safetensors record. `__metadata__` holds the record's texts, and its tag as "seq_tag". */
#pragma once

#include "base/file.h"
#include "tensor/record.h"

/* Appends the length and the header for the record's arrays, whose data is to follow in their order. */
void rn_safetensors_header(const RnRecord *record, RnBuffer *out);
RN_MUST_USE bool rn_safetensors_write(const RnRecord *record, RnOutput *output, RnError *err);
/* Parses the record at the start of `bytes`, checking every size and offset, and says how long it was.
 * Arrays borrow from `bytes` where they are aligned, and are copied where not. */
RN_MUST_USE bool rn_safetensors_parse(const uint8_t *bytes, size_t size, RnRecord *record, size_t *used, RnError *err);
