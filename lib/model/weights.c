#include "model/weights.h"

#include "ckpt/checksum.h"
#include "ckpt/int8.h"
#include "kernel/cpu/cpu.h"
#include "kernel/cpu/parallel.h"
#include "model/quantiser.h"

#include <string.h>

/* One parameter to fill from a tensor of the view. */
typedef struct {
    RnParams *params;
    RnParam *param;
    size_t tensor;
    RnDtype dtype; /* of the pieces */
    int64_t done;
    RnPacker *packer;
    RnError *failure; /* NULL unless packing it has failed */
} Job;

typedef struct {
    RnInt8View view;
    RnCkptSource floats;
    RnDeferred *deferred; /* optional */
    RN_LIST(Job) packing;
} Loader;

bool rn_weights_parse_dtype(const char *name, RnDtype *dtype, RnError *err) {
    *dtype = RN_DTYPE_COUNT;
    if (!name || (rn_dtype_parse(name, dtype, err) && (*dtype == RN_I8 || *dtype == RN_BF16 || *dtype == RN_F32)))
        return true;
    return rn_fail_as(err, RN_ERROR_USAGE, "the dtype is \"%s\", expected int8, bfloat16 or float32", name);
}

static size_t number_of(const RnRecord *layout, const RnArray *array) {
    size_t number = 0;
    while (&layout->arrays.items[number].array != array)
        number++;
    return number;
}

static bool hash_piece(void *hash, const void *bytes, size_t size, RnError *err) {
    (void)err;
    XXH64_update(hash, bytes, size);
    return true;
}

/* The tensors under a tied parameter's names are compared by their hashes, which takes no memory. */
static bool check_ties(const RnParam *param, const RnCkptSource *source, RnError *err) {
    RnRecord hashes = {0};
    size_t count = 0;
    for (size_t i = 0; param->aliases.count > 0 && i <= param->aliases.count; i++)
        count += rn_record_array(source->layout, rn_param_name_at(param, i)) != NULL;
    bool ok = true;
    for (size_t i = 0; ok && count > 1 && i <= param->aliases.count; i++) {
        const RnArray *listed = rn_record_array(source->layout, rn_param_name_at(param, i));
        if (!listed)
            continue;
        XXH64_state_t *hash = rn_checksum_start_tensor(&(RnNamedArray){"", *listed});
        ok = source->stream(source->context, number_of(source->layout, listed), (RnCkptSink){hash_piece, hash}, err);
        uint64_t *result = RN_ARENA_NEW(&hashes.arena, uint64_t);
        *result = rn_checksum_finish(hash);
        rn_record_add(&hashes, rn_param_name_at(param, i), (RnArray){.dtype = RN_U64, .data = result});
    }
    ok = ok && rn_param_check_ties(param, &hashes, err);
    rn_record_free(&hashes);
    return ok;
}

static bool upload_piece(void *context, const void *bytes, size_t size, RnError *err) {
    Job *job = context;
    const int64_t count = (int64_t)(size / rn_dtype_size(job->dtype));
    job->done += count;
    return rn_params_set_part(job->params, job->param, job->done - count, count, job->dtype, bytes, err);
}

/* A packed one waits until all are known to fit. */
static bool set_param(void *context, RnParams *params, RnParam *param, const RnArray *array, RnError *err) {
    Loader *loader = context;
    const RnCkptSource *source = &loader->floats;
    if (!check_ties(param, source, err) || !rn_param_check_form(param, array, err))
        return false;
    Job job = {params, param, number_of(source->layout, array), .dtype = array->dtype};
    if (!param->tensor.packed)
        return source->stream(source->context, job.tensor, (RnCkptSink){upload_piece, &job}, err);
    if (loader->deferred)
        rn_deferred_add(loader->deferred, &param->packed, &loader->view.stored,
                        loader->view.parts.items[job.tensor].values);
    RN_PUSH(&loader->packing, job);
    return true;
}

static bool pack_piece(void *context, const void *bytes, size_t size, RnError *err) {
    const Job *job = context;
    const RnPackedWeights *weights = &job->param->packed;
    const int64_t count = (int64_t)(size / rn_dtype_size(job->dtype));
    const bool is_finite =
        weights->fetch ? rn_deferred_note(weights, bytes, count) : rn_packer_add(job->packer, bytes, job->dtype, count);
    return is_finite || rn_fail(err, "parameter %s holds NaN or infinity", job->param->name);
}

static bool pack(const Loader *loader, Job *job, RnError *err) {
    RnPackedWeights *weights = &job->param->packed;
    const RnCkptSource *source = &loader->floats;
    size_t tensor = job->tensor;
    if (weights->dtype == RN_I8) {
        if (!rn_int8_view_read_scales(&loader->view, tensor, weights->scales, err))
            return false;
        source = &loader->view.stored;
        tensor = loader->view.parts.items[tensor].values;
        job->dtype = RN_I8;
    }
    if (weights->fetch)
        return source->stream(source->context, tensor, (RnCkptSink){pack_piece, job}, err);
    job->packer = rn_packer_new(weights, err);
    const bool ok = job->packer && source->stream(source->context, tensor, (RnCkptSink){pack_piece, job}, err);
    rn_packer_free(job->packer);
    const RnParam *lengths = job->param->tap_lengths;
    if (!ok || !lengths)
        return ok;
    return rn_packed_set_tap_lengths(weights, lengths->tensor.data, lengths->count) ||
           rn_fail(err, "parameter %s has a tap that is all zeros in %s, which cannot be normalised", job->param->name,
                   rn_dtype_name(weights->dtype));
}

static void pack_some(const void *context, RnRange jobs) {
    const Loader *loader = context;
    for (Job *job = loader->packing.items + jobs.begin; job < loader->packing.items + jobs.end; job++) {
        RnError err = {0};
        if (!pack(loader, job, &err))
            *(job->failure = RN_NEW(RnError)) = err;
    }
}

static int larger_first(const void *a, const void *b) {
    const Job *first = a, *second = b;
    if (first->param->count != second->param->count)
        return first->param->count > second->param->count ? -1 : 1;
    return (first->tensor > second->tensor) - (first->tensor < second->tensor);
}

static bool pack_all(Loader *loader, const RnDevice *device, RnError *err) {
    const size_t count = loader->packing.count;
    if (count == 0)
        return true;
    qsort(loader->packing.items, count, sizeof(Job), larger_first);
    rn_parallel_each(device, (int64_t)count, loader->floats.is_concurrent ? RN_WHOLE_PIECE : 0, pack_some, loader);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        RnError *failure = loader->packing.items[i].failure;
        if (ok && failure)
            *err = *failure;
        ok &= !failure;
        free(failure);
    }
    return ok;
}

static RnDtype choose_dtype(const Loader *loader, const RnParam *param, const RnDevice *device, RnDtype wanted) {
    const RnArray *array = NULL;
    for (size_t i = 0; !array && i <= param->aliases.count; i++)
        array = rn_record_array(loader->floats.layout, rn_param_name_at(param, i));
    if (!array || wanted == RN_F32 || wanted == RN_BF16)
        return array ? wanted : RN_F32;
    const RnInt8Parts *parts = &loader->view.parts.items[number_of(loader->floats.layout, array)];
    if (parts->has_scales && parts->by_first_axis == param->packed.form.by_column)
        return RN_I8;
    return array->dtype == RN_BF16 || device->precision == RN_PRECISION_BFLOAT16 ? RN_BF16 : RN_F32;
}

static bool load(Loader *loader, RnParams *params, RnDevice *device, RnDtype wanted, RnError *err) {
    loader->floats = rn_int8_view_source(&loader->view);
    for (size_t i = 0; device->packed && i < params->list.count; i++) {
        RnParam *param = params->list.items[i];
        if (!rn_param_can_be_packed(param))
            continue;
        const RnDtype dtype = choose_dtype(loader, param, device, wanted);
        const bool blas_takes_it = dtype == RN_F32 && ((const RnCpuDevice *)device)->blas;
        if (dtype == RN_I8 || !(param->tensor.stays_plain || blas_takes_it))
            rn_param_pack_as(param, dtype);
    }
    return rn_params_allocate_packed(params, device, err) &&
           rn_params_load_with(params, loader->floats.layout, set_param, loader, err) && pack_all(loader, device, err);
}

bool rn_params_stream(RnParams *params, RnDevice *device, const RnCkptSource *stored, RnDtype dtype,
                      RnDeferred *deferred, RnError *err) {
    RnQuantiser *quantiser = dtype == RN_I8 && device->packed ? rn_quantiser_new(stored, params) : NULL;
    const RnCkptSource source = quantiser ? rn_quantiser_source(quantiser) : *stored;
    Loader loader = {.deferred = deferred};
    const bool ok = rn_int8_view_open(&loader.view, &source, err) && load(&loader, params, device, dtype, err);
    free(loader.packing.items);
    rn_int8_view_close(&loader.view);
    rn_quantiser_free(quantiser);
    return ok;
}
