#include "train/statistics.h"

bool rn_statistics_guard(RnStatistics *statistics, RnParams *params, RnError *err) {
    *statistics = (RnStatistics){.params = params};
    for (size_t i = 0; i < params->list.count; i++)
        if (params->list.items[i]->is_statistic)
            statistics->size += (size_t)params->list.items[i]->count * sizeof(float);
    if (statistics->size && !(statistics->spare = rn_device_allocate(params->device, statistics->size, err)))
        return false;
    rn_statistics_settle(statistics);
    return true;
}

void rn_statistics_settle(RnStatistics *statistics) {
    RnParams *params = statistics->params;
    float *spare = statistics->spare;
    for (size_t i = 0; spare && i < params->list.count; i++) {
        const RnParam *param = params->list.items[i];
        if (!param->is_statistic)
            continue;
        float *live = params->values + param->offset;
        const RnCopy copy = {.size = {1, 1, 1, param->count},
                             .from_stride = {0, 0, 0, 1},
                             .to_stride = {0, 0, 0, 1},
                             .from = statistics->is_spoilt ? spare : live,
                             .to = {statistics->is_spoilt ? live : spare, false}};
        params->device->kernels.copy(params->device, &copy);
        spare += param->count;
    }
    statistics->is_spoilt = false;
}

void rn_statistics_free(RnStatistics *statistics) {
    if (statistics->spare)
        rn_device_release(statistics->params->device, statistics->spare, statistics->size);
}
