/* Paths as text. Nothing here touches the disk. */
#include "base/file.h"

#include "base/memory.h"

#include <string.h>

const char *rn_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *rn_path_folder(RnArena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? rn_arena_strndup(arena, path, (size_t)RN_MAX(slash - path, 1)) : rn_arena_strdup(arena, ".");
}

char *rn_path_join(RnArena *arena, const char *folder, const char *path) {
    if (path[0] == '/' || !folder[0] || !strcmp(folder, "."))
        return rn_arena_strdup(arena, path);
    return rn_arena_format(arena, "%s%s%s", folder, rn_has_suffix(folder, "/") ? "" : "/", path);
}

bool rn_has_suffix(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}

bool rn_has_prefix(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}
