/* Telling that two names are one file, so that no output replaces what it is made from. */
#pragma once

#include "base/error.h"

bool rn_is_same_file(const char *a, const char *b); /* accepts NULL */
/* An RN_ERROR_USAGE if writing `output` would replace `input`. Either may be NULL, and "-" is a standard stream. */
RN_MUST_USE bool rn_output_spares(const char *output, const char *input, RnError *err);
