/* How many threads to compute with. */
#pragma once

enum { RN_MAX_THREADS = 4096 };

int rn_allowed_cpus(void);
/* OMP_NUM_THREADS, else the CPUs allowed. */
int rn_default_threads(void);
