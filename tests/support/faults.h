/* Makes the nth call of write, fsync, linkat or rename fail with ENOSPC, in the test's own process and any thread.
 * mk/faults.mk wraps those calls in every unit test. */
#pragma once

#include <stdbool.h>

void rn_fault_arm(int nth); /* counts from 1 */
bool rn_fault_disarm(void); /* whether it fired */
