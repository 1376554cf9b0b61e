/* The stacks of a running process. */
#pragma once

#include "base/buffer.h"

/* Appends lines for every thread but the caller's, each after a newline. Only one thread may ever call this. */
void stacks_describe(RnBuffer *out);
