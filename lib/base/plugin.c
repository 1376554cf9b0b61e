#include "base/plugin.h"

#include "base/file.h"

#include <stdlib.h>

const char *rn_plugin_path(RnArena *arena, const char *file) {
    char *program = realpath("/proc/self/exe", NULL);
    const char *folder = rn_path_folder(arena, program ? program : ".");
    free(program);
    const char *beside = rn_arena_format(arena, "%s/%s", folder, file);
    return rn_file_exists(beside) ? beside : rn_arena_format(arena, "%s/../lib/rn/%s", folder, file);
}
