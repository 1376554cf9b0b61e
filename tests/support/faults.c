#include "support/faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/types.h>

static atomic_int countdown;
static atomic_bool fired;

void rn_fault_arm(int nth) {
    fired = false;
    countdown = nth;
}

bool rn_fault_disarm(void) {
    countdown = 0;
    return fired;
}

static bool fails_now(void) {
    if (countdown <= 0 || --countdown != 0)
        return false;
    fired = true;
    errno = ENOSPC;
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(Result, name, parameters, arguments)                                                                      \
    Result __real_##name parameters;                                                                                   \
    Result __wrap_##name parameters;                                                                                   \
    Result __wrap_##name parameters {                                                                                  \
        return fails_now() ? -1 : __real_##name arguments;                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

WRAP(ssize_t, write, (int descriptor, const void *bytes, size_t size), (descriptor, bytes, size))
WRAP(int, fsync, (int descriptor), (descriptor))
WRAP(int, rename, (const char *from, const char *to), (from, to))
WRAP(int, linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
