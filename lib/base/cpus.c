#include "base/cpus.h"

#include <sched.h>
#include <stdlib.h>

int rn_allowed_cpus(void) {
    cpu_set_t allowed[RN_MAX_THREADS / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
}

int rn_default_threads(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    const long threads = setting ? strtol(setting, NULL, 10) : 0;
    if (threads <= 0)
        return rn_allowed_cpus();
    return threads < RN_MAX_THREADS ? (int)threads : RN_MAX_THREADS;
}
