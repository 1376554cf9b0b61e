#include "transcribe/transcriber.h"

#include "search/timing.h"

#include <math.h>

enum { LONGEST_SECONDS = 30, BATCH_SECONDS = 180 };

static bool open_model(RnTranscriber *self, const RnTranscriberOptions *options, RnError *err) {
    RnModelSource source = options->model;
    source.needs_vocab = true;
    self->model = rn_model_open(&source, err);
    if (!self->model)
        return false;
    self->device = rn_model_open_device(self->model, options->threads, err);
    return self->device && rn_model_load(self->model, NULL, self->device, err);
}

static bool open_search(RnTranscriber *self, const RnValue *given, RnError *err) {
    RnModel *model = self->model;
    RnSearchOptions options;
    if (!rn_search_options_overlay(&model->arena, rn_value_get(model->config.values, "search"), given, &options, err))
        return false;
    if (rn_network_loss_count(model->network) == 0 && !rn_schema_find(&model->schema, "classes"))
        return rn_fail(err, "%s is an encoder with no output layer; fine-tune it with rn-train first", model->path);
    self->search = rn_search_new(model->network, model->pass, &options, err);
    if (!self->search)
        return false;
    const RnSearchMethod *method = rn_search_method(self->search);
    return method->yields == RN_YIELDS_HYPOTHESES ||
           rn_fail(err, "search: the method is %s, expected one that decodes", method->name);
}

/* Features that pad to a fixed length, as Whisper's do, say so with the option n_samples. */
static double find_window(const RnModel *model) {
    const RnValue *nodes = rn_value_get(model->config.values, "network");
    const int64_t rate = rn_model_audio_key(model)->sampling_rate;
    for (size_t i = 0; rate > 0 && rn_value_is(nodes, RN_VALUE_DICT) && i < nodes->count; i++) {
        const RnValue *samples = rn_value_get(nodes->items[i], "n_samples");
        if (rn_value_is(samples, RN_VALUE_INT))
            return (double)samples->integer / (double)rate;
    }
    return 0;
}

static bool open_front_end(RnTranscriber *self, const RnValue *audio, RnError *err) {
    self->front_end = rn_model_open_front_end(self->model, audio, err);
    if (!self->front_end)
        return false;
    const RnKey key = rn_front_end_key(self->front_end);
    self->channels = key.ndim > 2 ? key.shape[1] : 1;
    self->window = find_window(self->model);
    /* All but a decoder show their confidence only in their alignment. Full windows need one too: see decode.c. */
    const bool is_decoder = rn_search_head(self->search)->kind == RN_HEAD_DECODER;
    if (!is_decoder || self->window > 0)
        rn_search_want_quick_times(self->search);
    return true;
}

RnTranscriber *rn_transcriber_open(const RnTranscriberOptions *options, RnError *err) {
    RnTranscriber *self = RN_NEW(RnTranscriber);
    if (open_model(self, options, err) && open_search(self, options->search, err) &&
        open_front_end(self, options->audio, err))
        return self;
    rn_transcriber_close(self);
    return NULL;
}

void rn_transcriber_want_times(RnTranscriber *self) {
    rn_search_want_quick_times(self->search);
    self->gives_times = true;
}

RnCutterOptions rn_transcriber_cutting(const RnTranscriber *self, int64_t rate, bool is_live) {
    const RnCutting otherwise = self->window > 0 ? RN_CUT_SELDOM : RN_CUT_OFTEN;
    return (RnCutterOptions){.rate = rate,
                             .channels = self->channels,
                             .longest = self->window > 0 ? fmin(self->window, LONGEST_SECONDS) : LONGEST_SECONDS,
                             .cutting = is_live ? RN_CUT_LIVE : otherwise};
}

bool rn_transcriber_fits(const RnTranscriber *self, size_t count, double seconds) {
    const double padded = self->window > 0 ? (double)count * self->window : seconds;
    const bool is_short = padded <= fmin(BATCH_SECONDS, rn_search_batch_seconds(self->search));
    return count <= 1 || (is_short && (int64_t)count <= RN_MIN(rn_search_batch_limit(self->search), RN_MAX_PIECES));
}

void rn_transcriber_close(RnTranscriber *self) {
    if (!self)
        return;
    for (size_t i = 0; i < RN_COUNT(self->records); i++)
        rn_record_free(&self->records[i]);
    rn_arena_free(&self->passages);
    rn_front_end_close(self->front_end);
    rn_search_free(self->search);
    rn_model_free(self->model);
    rn_device_close(self->device);
    free(self);
}
