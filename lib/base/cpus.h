/* The cores that there are to compute with. */
#pragma once

enum { RN_MAX_THREADS = 4096 };

int rn_allowed_cpus(void);
/* OMP_NUM_THREADS, else the CPUs allowed. */
int rn_default_threads(void);

/* How many floats of weights stay in a core's second-level cache while activations pass through it. */
int rn_cached_floats(void);
