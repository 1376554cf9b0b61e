#include "base/nearest.h"

#include <string.h>
#include <strings.h>

enum { MAX_COMPARED = 255 };

/* The optimal string alignment distance. Only the first bytes of very long names count. */
static int edit_distance(const char *a, const char *b) {
    if (!strcasecmp(a, b))
        return strcmp(a, b) != 0;
    int a_size = (int)strnlen(a, MAX_COMPARED), b_size = (int)strnlen(b, MAX_COMPARED);
    int rows[3][MAX_COMPARED + 1];
    for (int j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_size; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_size; j++) {
            row[j] = RN_MIN(RN_MIN(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = RN_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return RN_MAX(rows[a_size % 3][b_size], 1);
}

void rn_nearest_offer(RnNearest *nearest, const char *candidate) {
    int distance = edit_distance(nearest->wanted, candidate);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

bool rn_nearest_is_close(const RnNearest *nearest) {
    size_t size = strlen(nearest->wanted);
    return nearest->best && nearest->distance <= (size >= 10 ? 2 : size >= 4 ? 1 : 0);
}

bool rn_fail_unknown(RnError *err, const char *what, const RnNearest *nearest) {
    if (!nearest->best)
        return rn_fail(err, "unknown %s \"%s\"; there are none", what, nearest->wanted);
    return rn_fail(err, "unknown %s \"%s\"; did you mean \"%s\"?", what, nearest->wanted, nearest->best);
}
