/* Which parameters inference may keep packed, and their memory. */
#include "nn/params.h"

/* Smaller matrices would be mostly padding, and gain nothing. */
enum { LEAST_DEPTH = 16, FEWEST_COLUMNS = 8 };

RnMatrixForm rn_form_of_matrix(int64_t inputs, int64_t outputs, bool transposed) {
    return (RnMatrixForm){.groups = 1, .taps = 1, .channels = inputs, .columns = outputs, .by_column = transposed};
}

RnMatrixForm rn_form_of_filter(int64_t in_channels, int64_t out_channels, int64_t groups, const RnWindowAxis axis[3]) {
    return (RnMatrixForm){groups, axis[0].taps * axis[1].taps * axis[2].taps, in_channels / groups,
                          out_channels / groups, .by_column = true};
}

static bool is_same_form(const RnMatrixForm *a, const RnMatrixForm *b) {
    return a->groups == b->groups && a->taps == b->taps && a->channels == b->channels && a->columns == b->columns &&
           a->by_column == b->by_column;
}

void rn_param_read_as(RnParam *param, RnMatrixForm form, const RnParam *tap_lengths) {
    if (param->packed_readers == 0) {
        param->packed.form = form;
        param->tap_lengths = tap_lengths;
    }
    param->packed_readers += is_same_form(&param->packed.form, &form) && param->tap_lengths == tap_lengths;
}

bool rn_param_can_be_packed(const RnParam *param) {
    const RnMatrixForm *form = &param->packed.form;
    if (param->packed_readers == 0 || param->packed_readers != param->readers || param->is_statistic ||
        param->saturates)
        return false;
    const bool has_axis_of_outputs =
        param->ndim >= 2 && param->shape[form->by_column ? 0 : param->ndim - 1] == form->groups * form->columns;
    return has_axis_of_outputs && rn_matrix_depth(form) >= LEAST_DEPTH && form->columns >= FEWEST_COLUMNS;
}

void rn_param_pack_as(RnParam *param, RnDtype dtype) {
    param->packed.dtype = dtype;
    param->tensor.packed = &param->packed;
}

/* The factors lie apart, or setting them would touch the huge pages of words that stay in their file. */
static size_t carve(const RnParams *params) {
    RnCarver carver = {params->packed, 0};
    for (size_t i = 0; i < params->list.count; i++)
        if (params->list.items[i]->tensor.packed)
            rn_packed_carve_words(&params->list.items[i]->packed, &carver);
    for (size_t i = 0; i < params->list.count; i++) {
        RnParam *param = params->list.items[i];
        if (param->tensor.packed)
            rn_packed_carve_factors(&param->packed, param->tap_lengths != NULL, &carver);
    }
    return carver.used;
}

bool rn_params_allocate_packed(RnParams *params, RnDevice *device, RnError *err) {
    params->size = params->trainable_size = 0;
    for (size_t i = 0; i < params->list.count; i++) {
        RnParam *param = params->list.items[i];
        param->offset = params->size;
        params->size += param->tensor.packed ? 0 : rn_param_room(param);
    }
    if (!rn_params_allocate(params, device, false, err))
        return false;
    for (size_t i = 0; i < params->list.count; i++)
        if (params->list.items[i]->tensor.packed)
            params->list.items[i]->tensor.data = NULL;
    params->packed_bytes = carve(params);
    if (params->packed_bytes == 0)
        return true;
    params->packed = rn_device_allocate(device, params->packed_bytes, err);
    if (!params->packed)
        return rn_wrap(err, "the model's matrices");
    carve(params);
    return true;
}
