#include "search/config_check.h"

#include <fnmatch.h>

#include "search/search.h"

static bool check_search(RnArena *arena, const RnValue *search, const RnNetwork *network, RnError *err) {
    RnSearchOptions options;
    if (!rn_search_options_parse(arena, search, &options, err))
        return false;
    const char *nodes[] = {options.ctc, options.decoder, options.transducer, options.hmm};
    bool ok = !options.method || rn_search_method_find(options.method, err);
    for (size_t i = 0; ok && i < RN_COUNT(nodes); i++)
        ok = !nodes[i] || rn_network_shape(network, nodes[i], err);
    return ok || rn_wrap(err, "search") || rn_wrap_at(err, search);
}

static bool check_pattern(const char *pattern, const RnNetwork *network, RnError *err) {
    for (size_t i = 0; i < rn_network_output_count(network); i++)
        if (fnmatch(pattern, rn_network_output_name(network, i), 0) == 0)
            return true;
    return rn_network_shape(network, pattern, err) || rn_wrap(err, "forward_outputs");
}

bool rn_search_config_check(const RnValue *config, const RnNetwork *network, RnError *err) {
    RnArena arena = {0};
    RnSearchConfig read = {0};
    const RnValue *outputs = rn_value_get(config, "forward_outputs");
    bool ok = rn_options_read(&arena, rn_search_config_options, config, &read, err) &&
              check_search(&arena, read.search, network, err);
    for (size_t i = 0; ok && rn_value_is_set(outputs) && i < read.forward_outputs.count; i++)
        ok = check_pattern(read.forward_outputs.items[i], network, err) || rn_wrap_at(err, outputs);
    rn_arena_free(&arena);
    return ok;
}
