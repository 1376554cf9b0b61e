/* Loading weights for inference straight from a file, so that they are never in memory twice. */
#pragma once

#include "ckpt/source.h"
#include "model/deferred.h"
#include "nn/params.h"

/* Reads an option that says in what dtype to keep the matrices: "int8", "bfloat16" or "float32". NULL, for the
 * file's, gives RN_DTYPE_COUNT. */
RN_MUST_USE bool rn_weights_parse_dtype(const char *name, RnDtype *dtype, RnError *err);
/* Allocates the parameters, and sets them as rn_params_load() does. A CPU keeps the matrices packed, in that dtype.
 * Other devices get float32. The source has the tensors as they are stored. It is left for the caller to verify.
 * With `deferred`, some matrices are only checked, and left to that. */
RN_MUST_USE bool rn_params_stream(RnParams *params, RnDevice *device, const RnCkptSource *stored, RnDtype dtype,
                                  RnDeferred *deferred, RnError *err);
