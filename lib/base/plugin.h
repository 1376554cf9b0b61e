/* Shared objects of our own, which are loaded only when a run needs them. */
#pragma once

#include "base/arena.h"

/* Where that file is: beside the program in a build, else in ../lib/rn from it. It may be in neither. */
const char *rn_plugin_path(RnArena *arena, const char *file);
