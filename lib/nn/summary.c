/* The network as a tree, for people. */
#include "nn/graph.h"

#include <ctype.h>
#include <string.h>

static int64_t param_count(const RnModule *module) {
    int64_t count = 0;
    for (size_t i = 0; i < module->params.count; i++)
        count += module->params.items[i]->count;
    for (size_t i = 0; i < module->children.count; i++)
        count += param_count(module->children.items[i]);
    return count;
}

static bool alike(const RnModule *a, const RnModule *b) {
    bool same = a->class_name == b->class_name && a->children.count == b->children.count &&
                param_count(a) == param_count(b) &&
                strcmp(rn_shape_describe(&a->shape).text, rn_shape_describe(&b->shape).text) == 0;
    for (size_t i = 0; same && i < a->children.count; i++)
        same = alike(a->children.items[i], b->children.items[i]);
    return same;
}

static void describe_all(const RnModules *modules, int depth, RnBuffer *out);

static void describe(const RnModule *first, const RnModule *last, size_t count, int depth, RnBuffer *out) {
    rn_buffer_format(out, "%*s", 2 * depth, "");
    if (count > 1)
        rn_buffer_format(out, "(%s-%s): %zu x ", first->name, last->name, count);
    else
        rn_buffer_format(out, "(%s): ", first->name);
    rn_buffer_format(out, "%s %s", first->class_name, rn_shape_describe(&first->shape).text);
    if (param_count(first))
        rn_buffer_format(out, ", %lld parameters%s", (long long)param_count(first), count > 1 ? " each" : "");
    if (first->shares && !(first->parent && first->parent->shares))
        rn_buffer_format(out, ", shared with %s", first->shares->path);
    if (first->frozen && !(first->parent && first->parent->frozen))
        rn_buffer_add_text(out, ", frozen");
    rn_buffer_add_char(out, '\n');
    describe_all(&first->children, depth + 1, out);
}

static void describe_all(const RnModules *modules, int depth, RnBuffer *out) {
    for (size_t i = 0, count = 1; i < modules->count; i += count) {
        const RnModule *first = modules->items[i];
        count = 1;
        while (depth > 0 && isdigit((unsigned char)first->name[0]) && i + count < modules->count &&
               alike(first, modules->items[i + count]))
            count++;
        if (first->class_name && (depth > 0 || !first->parent))
            describe(first, modules->items[i + count - 1], count, depth, out);
    }
}

void rn_network_summary(const RnNetwork *network, RnBuffer *out) {
    describe_all(&network->modules, 0, out);
}
