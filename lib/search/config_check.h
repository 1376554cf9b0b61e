/* Finding a fault in what a config says to rn-forward, before a training has taken days. */
#pragma once

#include "nn/network.h"

/* Checks the options of `search`, and the nodes that it and `forward_outputs` name. Opens no file. */
RN_MUST_USE bool rn_search_config_check(const RnValue *config, const RnNetwork *network, RnError *err);
