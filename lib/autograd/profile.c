#include "autograd/profile.h"

#include "base/map.h"
#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    double seconds, flops;
    int64_t calls;
} Row;

typedef struct {
    RN_LIST(Row) rows;
    RnMap places;
} Table;

struct RnProfile {
    Table nodes, kernels;
    RnBuffer folded;
    RnArena names;
};

RnProfile *rn_profile_new(void) {
    return RN_NEW(RnProfile);
}

static void add(RnProfile *profile, Table *table, const char *name, double seconds, double flops) {
    if (rn_map_insert(&table->places, name, strlen(name), (int64_t)table->rows.count))
        RN_PUSH(&table->rows, ((Row){.name = rn_arena_strdup(&profile->names, name)}));
    Row *row = &table->rows.items[*rn_map_find(&table->places, name, strlen(name))];
    row->seconds += seconds;
    row->flops += flops;
    row->calls++;
}

/* "encoder.layers.3.ffn1" counts as "encoder.layers.*.ffn1". */
static const char *fold_layers(RnBuffer *out, const char *path) {
    static const char layers[] = ".layers.";
    const char *at = strstr(path, layers);
    if (!at)
        return path;
    const char *rest = at + strlen(layers);
    rn_buffer_clear(out);
    rn_buffer_add(out, path, (size_t)(rest - path));
    while (isdigit((unsigned char)*rest))
        rest++;
    rn_buffer_format(out, "*%s", rest);
    return rn_buffer_text(out);
}

void rn_profile_add(RnProfile *profile, const char *node, const char *kernel, double seconds, double flops) {
    add(profile, &profile->nodes, fold_layers(&profile->folded, node), seconds, flops);
    add(profile, &profile->kernels, kernel, seconds, flops);
}

static int by_cost(const void *a, const void *b) {
    const double first = ((const Row *)a)->seconds, second = ((const Row *)b)->seconds;
    return (first < second) - (first > second);
}

static void report(const Table *table, const char *title, double wall_seconds, RnBuffer *out) {
    const size_t count = table->rows.count;
    Row *rows = rn_alloc(count + 1, sizeof *rows);
    rows[count] = (Row){.name = "(outside kernels)", .seconds = wall_seconds};
    for (size_t i = 0; i < count; i++) {
        rows[i] = table->rows.items[i];
        rows[count].seconds -= rows[i].seconds;
    }
    qsort(rows, count + 1, sizeof *rows, by_cost);
    rn_buffer_format(out, "%9s %7s %9s %9s  %s\n", "seconds", "share", "GFLOP/s", "calls", title);
    for (const Row *row = rows; row <= rows + count; row++) {
        rn_buffer_format(out, "%9.3f %5.1f %% ", row->seconds, 100 * row->seconds / wall_seconds);
        if (row->flops > 0 && row->seconds > 0)
            rn_buffer_format(out, "%9.1f", row->flops / row->seconds * 1e-9);
        else
            rn_buffer_format(out, "%9s", "-");
        rn_buffer_format(out, " %9lld  %s\n", (long long)row->calls, row->name);
    }
    free(rows);
}

void rn_profile_report(const RnProfile *profile, double wall_seconds, RnBuffer *out) {
    report(&profile->nodes, "node", wall_seconds, out);
    rn_buffer_add_char(out, '\n');
    report(&profile->kernels, "kernel", wall_seconds, out);
}

static void free_table(Table *table) {
    free(table->rows.items);
    rn_map_free(&table->places);
}

void rn_profile_free(RnProfile *profile) {
    if (!profile)
        return;
    free_table(&profile->nodes);
    free_table(&profile->kernels);
    rn_buffer_free(&profile->folded);
    rn_arena_free(&profile->names);
    free(profile);
}
