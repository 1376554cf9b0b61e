#include "model/model.h"

#include <string.h>

#include "base/log.h"
#include "import/import.h"
#include "model/definition.h"
#include "model/linear_layout.h"
#include "model/weights.h"

static void withhold_files(RnModel *model) {
    static const char *const names[] = {"lm", "lm_config", "prior", "lexicon", "hotwords"};
    const RnValue *embedded = rn_value_get(model->config.values, "search");
    if (!rn_value_is(embedded, RN_VALUE_DICT))
        return;
    RnValue *search = rn_value_copy(&model->arena, embedded);
    for (size_t i = 0; i < RN_COUNT(names); i++) {
        if (rn_value_is_set(rn_value_get(search, names[i])))
            rn_value_set(&model->arena, model->withheld, names[i], rn_value_get(search, names[i]));
        rn_value_remove(search, names[i]);
    }
    rn_value_set(&model->arena, model->config.values, "search", search);
}

static bool read_embedded_config(RnModel *model, const RnModelSource *source, RnError *err) {
    const RnValue *embedded;
    if (!rn_model_read_text(&model->arena, rn_ckpt_contents(model->ckpt), "rn.config", &embedded, err))
        return rn_wrap(err, "%s", model->path);
    if (!embedded)
        return rn_fail(err, "%s holds weights but no config, expected one from --config", model->path);
    RnValue *values = rn_value_copy(&model->arena, embedded), *settled = rn_value_list(&model->arena);
    rn_value_merge_keys(values);
    rn_value_remove(values, "train");
    rn_value_remove(values, "extern_data"); /* rn.extern_data says the same without naming files */
    for (const RnOptionSpec *option = rn_device_options; option->name; option++) {
        rn_value_remove(values, option->name);
        if (option->alias)
            rn_value_remove(values, option->alias);
    }
    for (size_t i = 0; i < values->count; i++) /* training has checked their spelling */
        rn_value_append(&model->arena, settled, values->keys[i]);
    model->config = (RnConfig){.values = values, .referred = settled};
    withhold_files(model);
    return rn_config_override(&model->arena, &model->config, source->overrides, source->override_count, err);
}

/* The vocabulary that a model was trained with outranks the files that a config names: they may have changed. */
static bool read_declared_schema(RnModel *model, RnError *err) {
    const RnValue *declared = rn_value_get(model->config.values, "extern_data");
    if (!rn_value_is(declared, RN_VALUE_DICT))
        return rn_dataset_read_extern_data(&model->schema, declared, err);
    RnValue *rest = rn_value_copy(&model->arena, declared);
    for (size_t i = 0; i < model->schema.keys.count; i++)
        if (model->schema.keys.items[i].vocab)
            rn_value_remove(rest, model->schema.keys.items[i].name);
    return rn_dataset_read_extern_data(&model->schema, rest, err);
}

/* Lays the declared keys over a dataset's, so that they keep what only the dataset knows. */
static bool complete_schema(RnModel *model, const RnSchema *data, RnError *err) {
    RnSchema merged = {0};
    rn_schema_merge(&merged, data);
    const bool ok = rn_dataset_read_extern_data(&merged, rn_value_get(model->config.values, "extern_data"), err);
    for (size_t i = 0; i < model->schema.keys.count; i++) {
        const RnKey *known = &model->schema.keys.items[i];
        if (known->vocab)
            rn_schema_set(&merged, known);
    }
    rn_schema_free(&model->schema);
    model->schema = merged;
    model->schema_is_complete = true;
    return ok;
}

static void note_sampling_rate(RnModel *model) {
    const int64_t rate = rn_network_sampling_rate(model->config.values, "data");
    RnKey *audio = rn_schema_find(&model->schema, "data");
    if (rate > 0 && !audio)
        audio = rn_schema_set(&model->schema,
                              &(RnKey){.name = "data", .dtype = RN_F32, .ndim = 2, .shape = {RN_DYNAMIC, 1}});
    if (rate > 0)
        audio->sampling_rate = rate;
}

static bool knows_labels(const RnSchema *schema, bool needs_vocab) {
    for (size_t i = 0; i < schema->keys.count; i++)
        if (schema->keys.items[i].vocab || (!needs_vocab && schema->keys.items[i].classes > 0))
            return true;
    return false;
}

/* The first `audio` options in a dataset's dict or in one inside it, or NULL. */
static const RnValue *find_audio_options(const RnValue *spec) {
    const RnValue *found = rn_value_get(spec, "audio");
    found = rn_value_is(found, RN_VALUE_DICT) && !rn_value_get(found, "class") ? found : NULL;
    const bool has_items = rn_value_is(spec, RN_VALUE_LIST) || rn_value_is(spec, RN_VALUE_DICT);
    for (size_t i = 0; !found && has_items && i < spec->count; i++)
        found = find_audio_options(spec->items[i]);
    return found;
}

static bool note_audio_options(RnModel *model, const RnValue *options, RnError *err) {
    const RnKey *known = rn_schema_find(&model->schema, "data");
    if (!options || (known && (known->audio || known->sparse)))
        return true;
    RnFrontEnd *front_end = rn_front_end_open_for(known, options, false, &model->arena, err);
    if (!front_end)
        return false;
    const RnKey key = rn_front_end_key(front_end);
    rn_schema_set(&model->schema, &key);
    rn_front_end_close(front_end);
    return true;
}

/* A training set that has gone is no reason to stop: its dict and the other sources may say enough. */
static bool consult_training_set(RnModel *model, const RnValue *train, RnError *err) {
    const RnDatasetContext context = {.expected = &model->schema, .make_vocab = true, .defines_model = true};
    RnError why = {0};
    RnDataset *dataset = rn_dataset_open(train, &context, &why);
    if (!dataset) {
        rn_log(RN_LOG_INFO, "cannot open the training set, so only its options count: %s", why.message);
        if (!note_audio_options(model, find_audio_options(train), &why))
            rn_log(RN_LOG_WARNING, "only a dataset with `audio` options of its own gets any: %s", why.message);
        return true;
    }
    const bool ok = complete_schema(model, rn_dataset_schema(dataset), err);
    rn_dataset_close(dataset);
    return ok;
}

static bool read_schema(RnModel *model, const RnModelSource *source, RnError *err) {
    const RnRecord *contents = rn_ckpt_contents(model->ckpt);
    if (!rn_model_read_schema(contents, &model->schema, err))
        return rn_wrap(err, "%s", model->path);
    if (!read_declared_schema(model, err))
        return false;
    model->schema_is_complete = rn_record_text(contents, "rn.extern_data") != NULL;
    if (model->schema_is_complete)
        return true;
    note_sampling_rate(model);
    const RnValue *train = rn_value_get(model->config.values, "train");
    const bool is_enough = knows_labels(&model->schema, source->needs_vocab) && !find_audio_options(train);
    return !rn_value_is_set(train) || is_enough || consult_training_set(model, train, err);
}

/* Also tells each key how far its frames are apart, for times in seconds. */
static bool read_audio_settings(RnModel *model, RnError *err) {
    for (size_t i = 0; i < model->schema.keys.count; i++) {
        RnKey *key = &model->schema.keys.items[i];
        if (!key->audio)
            continue;
        RnFrontEnd *front_end = rn_front_end_open_for(key, NULL, false, &model->arena, err);
        if (!front_end)
            return rn_wrap(err, "%s: key \"%s\"", model->path, key->name);
        key->frame_seconds = rn_front_end_key(front_end).frame_seconds;
        rn_front_end_close(front_end);
    }
    return true;
}

static bool read_definition(RnModel *model, const RnModelSource *source, RnError *err) {
    if (!rn_model_check_format(rn_ckpt_contents(model->ckpt), err))
        return rn_wrap(err, "%s", model->path);
    const RnStrings configs = source->configs;
    const bool has_config = configs.count == 0
                                ? read_embedded_config(model, source, err)
                                : rn_config_load(&model->arena, configs.items, configs.count, source->overrides,
                                                 source->override_count, &model->config, err);
    return has_config && read_schema(model, source, err) && read_audio_settings(model, err);
}

/* Called once all is read, or has failed: damage is the better explanation for whatever else went wrong. */
static bool verify(const RnModel *model, bool ok, RnError *err) {
    const RnCkptSource source = rn_ckpt_source(model->ckpt);
    RnError damage = {0};
    if (rn_ckpt_source_verify(&source, &damage))
        return ok;
    *err = damage;
    return false;
}

RnModel *rn_model_open(const RnModelSource *source, RnError *err) {
    RnModel *model = RN_NEW(RnModel);
    model->path = rn_arena_strdup(&model->arena, source->checkpoint);
    model->may_be_brief = source->may_be_brief;
    model->withheld = rn_value_dict(&model->arena);
    /* A config of the user's describes a folder's own tensors. */
    if (rn_weights_parse_dtype(source->dtype, &model->dtype, err))
        model->ckpt = rn_import_open(&model->arena, model->path, source->configs.count == 0, err);
    if (model->ckpt && (read_definition(model, source, err) || verify(model, false, err)))
        return model;
    rn_model_free(model);
    return NULL;
}

RnDevice *rn_model_open_device(RnModel *model, int threads, RnError *err) {
    RnDeviceOptions options = {0};
    return rn_options_read(&model->arena, rn_device_options, model->config.values, &options, err)
               ? rn_device_open(&options, threads, 0, err)
               : NULL;
}

static bool check_square_weights(const RnParams *params, const RnRecord *tensors, const char *path, RnError *err) {
    RnLinearLayout layout = rn_linear_layout_find(tensors, params, "");
    rn_linear_layout_heed_file(&layout, tensors, path);
    bool ok = true;
    for (size_t i = 0; ok && i < params->list.count; i++) {
        const RnParam *param = params->list.items[i];
        ok = param->shape[0] != param->shape[1] || rn_linear_layout_check(&layout, param, param->name, err);
    }
    rn_linear_layout_free(&layout);
    return ok;
}

static bool load(RnModel *model, const RnSchema *data, RnDevice *device, RnError *err) {
    if (!model->schema_is_complete && data && !complete_schema(model, data, err))
        return false;
    model->network = rn_network_build(model->config.values, &model->schema, err);
    if (!model->network)
        return false;
    RnParams *params = rn_network_params(model->network);
    const RnCkptSource source = rn_ckpt_stored_source(model->ckpt);
    model->deferred = model->may_be_brief ? rn_deferred_new(device, model->path) : NULL;
    if (!rn_params_stream(params, device, &source, model->dtype, model->deferred, err) ||
        !check_square_weights(params, rn_ckpt_contents(model->ckpt), model->path, err))
        return rn_wrap_file(err, model->path);
    return true;
}

bool rn_model_load(RnModel *model, const RnSchema *data, RnDevice *device, RnError *err) {
    if (!verify(model, load(model, data, device, err), err))
        return false;
    rn_ckpt_free(model->ckpt);
    model->ckpt = NULL;
    model->pass = rn_pass_new(model->network, NULL);
    return true;
}

const RnKey *rn_model_audio_key(const RnModel *model) {
    const RnSchema *schema = model->network ? rn_network_schema(model->network) : &model->schema;
    const RnKey *data = rn_schema_find(schema, "data");
    if (data && !data->sparse && !data->is_text)
        return data;
    for (size_t i = 0; i < schema->keys.count; i++)
        if (schema->keys.items[i].audio || schema->keys.items[i].sampling_rate > 0)
            return &schema->keys.items[i];
    return NULL;
}

RnFrontEnd *rn_model_open_front_end(RnModel *model, const RnValue *options, RnError *err) {
    const RnKey *key = rn_model_audio_key(model);
    if (!key) {
        rn_fail(err, "%s: the model does not take audio", model->path);
        return NULL;
    }
    const bool takes_samples = key->sampling_rate > 0;
    if (!key->audio && !takes_samples && !options) {
        rn_fail(err, "%s: the model takes features, expected the option audio to say which", model->path);
        return NULL;
    }
    RnValue *own = options && (options->count > 0 || !key->audio) ? rn_value_copy(&model->arena, options) : NULL;
    if (own && takes_samples && !rn_audio_options_only_read(own))
        rn_value_set(&model->arena, own, "features", rn_value_string(&model->arena, "raw"));
    return rn_front_end_open_for(key, own, !key->audio && !takes_samples, &model->arena, err);
}

void rn_model_free(RnModel *model) {
    if (!model)
        return;
    rn_pass_free(model->pass);
    rn_network_free(model->network);
    rn_deferred_free(model->deferred);
    rn_ckpt_free(model->ckpt);
    rn_schema_free(&model->schema);
    rn_arena_free(&model->arena);
    free(model);
}
