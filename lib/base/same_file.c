#include "base/same_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool are_one(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool rn_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && are_one(&first, &second);
}

bool rn_output_spares(const char *output, const char *input, RnError *err) {
    struct stat written, source;
    if (!output || !input || !strcmp(output, "-") || stat(output, &written) != 0 || !S_ISREG(written.st_mode))
        return true;
    const bool is_standard = !strcmp(input, "-");
    if ((is_standard ? fstat(STDIN_FILENO, &source) : stat(input, &source)) != 0 || !are_one(&written, &source))
        return true;
    return rn_fail_as(err, RN_ERROR_USAGE, "-o would overwrite the input %s", is_standard ? output : input);
}
