/* Finding the nodes that `prev:` ties into loops. */
#include "nn/graph.h"

void rn_module_mark_reads(const RnModule *module, bool *marks, bool along_gradient) {
    const RnModule *node = module->node;
    if (marks[node->id])
        return;
    marks[node->id] = true;
    if (along_gradient && node->type->blocks_gradient)
        return;
    for (size_t i = 0; i < node->reads.count; i++)
        rn_module_mark_reads(node->reads.items[i], marks, along_gradient);
}

static bool depends_on(const RnNetwork *network, const RnModule *module, const RnModule *other) {
    bool *marks = rn_alloc(network->modules.count, sizeof *marks);
    rn_module_mark_reads(module, marks, false);
    const bool depends = marks[other->id];
    free(marks);
    return depends;
}

bool rn_loop_is_over_labels(const RnNetwork *network, const RnModule *loop) {
    for (size_t i = 0; i < network->modules.count; i++)
        if (network->modules.items[i]->loop == loop && network->modules.items[i]->shape.labels)
            return true;
    return false;
}

static bool check_loop(const RnNetwork *network, const RnModule *loop, RnError *err) {
    const bool over_labels = rn_loop_is_over_labels(network, loop);
    for (size_t i = 0; i < network->modules.count; i++) {
        const RnModule *module = network->modules.items[i];
        if (module->node->loop == loop &&
            (module->steps_in_search_only || (over_labels ? module->mixes_labels : module->mixes_frames)))
            return rn_fail_at(err, rn_value_get(network->options.network, module->node->path),
                              "%s (%s) needs whole sequences, so it cannot be inside the loop of %s", module->path,
                              module->class_name, loop->path);
    }
    return true;
}

bool rn_network_find_loops(RnNetwork *network, RnError *err) {
    RnModule **modules = network->modules.items;
    for (size_t i = 0; i < network->modules.count; i++) {
        const RnModule *previous = modules[i];
        if (previous->type != &rn_module_previous || previous->loop ||
            !depends_on(network, previous->reads.items[0], previous))
            continue;
        for (size_t j = 0; j < network->modules.count; j++)
            if (!modules[j]->parent && depends_on(network, previous, modules[j]) &&
                depends_on(network, modules[j], previous))
                modules[j]->loop = previous;
        if (!check_loop(network, previous, err))
            return false;
    }
    return true;
}
