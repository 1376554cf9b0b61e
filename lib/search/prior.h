/* Files of class priors: one number for each class, as probabilities, counts or natural logarithms. */
#pragma once

#include "base/error.h"

/* Gives normalised logarithms. A prior of zero is raised to 1e-20, since posteriors are divided by it. */
RN_MUST_USE bool rn_prior_read(const char *path, float *log_priors, int64_t classes, RnError *err);
