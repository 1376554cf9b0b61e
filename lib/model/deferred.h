/* Matrices that stay in their file until they have been used a few times.
 *
 * Fresh memory costs several times as much as reading the page cache, above all in a virtual machine. So each of a
 * matrix's first uses packs it into a block that all share, and a short run never holds the model. */
#pragma once

#include "ckpt/source.h"
#include "kernel/packed.h"

typedef struct RnDeferred RnDeferred;
/* `path` is for messages. It and the device are borrowed. */
RnDeferred *rn_deferred_new(RnDevice *device, const char *path);
/* Takes the weights on, if they and their tensor suit that. Then they get a `fetch`, and are not to be packed. */
void rn_deferred_add(RnDeferred *deferred, RnPackedWeights *weights, const RnCkptSource *stored, size_t tensor);
/* Such weights are shown all their values once, from the stream whose checksum is verified. False if one is not finite.
 * A file that later gives other values makes `fetch` fail. */
RN_MUST_USE bool rn_deferred_note(const RnPackedWeights *weights, const void *values, int64_t count);
bool rn_deferred_has_lost_file(const RnDeferred *deferred); /* whether the last one did. Accepts NULL. */
void rn_deferred_free(RnDeferred *deferred);                /* accepts NULL */
